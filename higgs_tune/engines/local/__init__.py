"""The engine that runs units on this machine's cores. It never imports Ray."""
