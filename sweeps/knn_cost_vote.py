"""kNN that calls signal once the vote share passes the cost's break-even, which rare signal needs."""

from higgs_tune import run_script

GRID = {"k": [101, 201, 401, 601, 801, 1001], "vote": ["cost"], "transform": ["zscore", "log-zscore"]}

if __name__ == "__main__":
    run_script("knn", GRID, metric="cost", fn_cost=100)
