"""How long an exported model takes to score a single event, called from Python on one thread. About a minute."""

import time
from pathlib import Path

import click
import numpy as np
import onnxruntime
import pandas as pd

from benchmarks.harness import DATA, higgs_tune, report, work_option
from benchmarks.public_tables import public_file

TYPES = {"tensor(double)": np.float64, "tensor(int64)": np.int64, "tensor(string)": object}
EVENTS = 2000


def xgb_cell(trees: int, depth: int) -> list[str]:
    axes = f"n_estimators={trees}", f"max_depth={depth}", "gamma=0", "colsample_bytree=1", "learning_rate=0.05"
    return ["sweep", "xgb", "--repeats=1", *(f"--set={axis}" for axis in axes)]


def single_events(model: Path, data: Path) -> np.ndarray:
    """Milliseconds for each of many different events."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    frame = pd.read_csv(data) if data.suffix == ".csv" else pd.read_parquet(data)
    columns = {}
    for column in session.get_inputs():
        cells = frame[column.name].fillna("") if column.type == "tensor(string)" else frame[column.name]
        columns[column.name] = cells.to_numpy(TYPES[column.type])
    times = []
    for row in range(EVENTS):
        event = {name: values[row : row + 1] for name, values in columns.items()}
        started = time.perf_counter()
        session.run(None, event)
        times.append(1e3 * (time.perf_counter() - started))
    return np.array(times)


@click.command(help=__doc__)
@work_option
def main(work: Path) -> None:
    rare, atlas = DATA / "higgs_rare.parquet", DATA / "atlas_cern.csv"
    cases = {
        "`auto` on `higgs_rare.parquet`": (rare, ["auto", "--budget=10"]),
        "500 trees of depth 7, with kinematics": (atlas, [*xgb_cell(500, 7), "--set=kinematics=true"]),
        "five fold models of those": (atlas, [*xgb_cell(500, 7), "--set=kinematics=true", "--fold-by=EventId"]),
        "300 trees of depth 6, with categories": (public_file("lending_club", work), xgb_cell(300, 6)),
        "ridge of degree 7": (atlas, ["sweep", "ridge", "--set=degree=7", "--set=lambda=2e-6"]),
    }
    for number, (what, (data, command)) in enumerate(cases.items()):
        run, model = work / f"run-{number}", work / f"model-{number}.onnx"
        higgs_tune(*command, "--data", data, "--out", run, "--engine=local")
        higgs_tune("export", run, "--out", model)
        median, slow = np.quantile(single_events(model, data), [0.5, 0.99])
        measured = f"{median:.3f} ms, and 99% within {slow:.3f} ms; the file has {model.stat().st_size / 1e6:.2g} MB"
        report(f"ONNX, one event: {what}", measured, "under 0.2 ms", median < 0.2)


if __name__ == "__main__":
    main()
