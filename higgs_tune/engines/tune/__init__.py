"""The engine that runs trials on Ray Tune."""
