"""Zhang's XGBoost grid: 108 cells and the probes at 400 and 500 trees, by the cost FP + 100·FN."""

from higgs_tune import run_script

GRID = {
    "n_estimators": [100, 200, 300, 400, 500],
    "max_depth": [4, 6, 8, 10],
    "gamma": [0, 0.2, 0.4],
    "colsample_bytree": [0.6, 0.8, 1],
    "scale_pos_weight": [98],  # the ratio of background to signal in the paper
}

if __name__ == "__main__":
    run_script("xgb", GRID, metric="cost", fn_cost=100)
