"""Timings beside peers. Run each from the root, as in `python -m benchmarks.xgb_grid`."""
