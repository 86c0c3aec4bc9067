"""Zhang's kNN grid: k from 1 to 15 under four transforms, by the cost FP + 100·FN."""

from higgs_tune import run_script

GRID = {"k": range(1, 16), "transform": ["none", "zscore", "log", "minmax"]}

if __name__ == "__main__":
    run_script("knn", GRID, metric="cost", fn_cost=100)
