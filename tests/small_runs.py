"""A table and a sweep that take milliseconds, for tests of what happens around the search."""

import numpy as np
import pandas as pd


def write_small_table(path, seed=0):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(generator.normal(size=(300, 2)), columns=["a", "b"])
    table["label"] = (table.a + generator.normal(size=len(table)) > 0.7).astype(int)
    table.to_csv(path, index=False)
    return table


def build_ridge_arguments(penalty=1, data="train.csv", repeats=1):
    grid = ["--set=degree=1", f"--set=lambda={penalty}"]
    return ["sweep", "ridge", f"--data={data}", *grid, "--folds=2", f"--repeats={repeats}", "--cpus=1"]
