"""Loading and predicting simulated tables, each time in a new process. A few minutes on two cores."""

import sys
from pathlib import Path
from statistics import median

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import ONE_XGB_FIT, chosen, higgs_tune, report, timed, work_option
from higgs_tune.data.simulate import simulate

ROWS = 1_000_000
LEVELS = (2, 3, 5, 8, 12, 20, 50, 100, 300, 3000)
MEASURE = """
import re, sys, time
import awkward, uproot, pyarrow.csv, pyarrow.dataset, pyarrow.parquet
import higgs_tune.data.delimited, higgs_tune.data.root
from higgs_tune.data.load import load_events, DataOptions
def kilobytes(name): return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
path = sys.argv[1]
before, started = kilobytes("VmRSS"), time.perf_counter()
{}
print(time.perf_counter() - started, 1024 * (kilobytes("VmHWM") - before))
"""
ARROW_READ = "(pyarrow.csv.read_csv if path.endswith('csv') else pyarrow.parquet.read_table)(path)"
# Text is given its codes by the quickest means, which are not the model's: the scores are not used.
PLAIN_PREDICT = f"""
import sys, numpy, pyarrow.csv, pyarrow.parquet, xgboost
path = sys.argv[1]
table = {ARROW_READ}
booster = xgboost.Booster(model_file=sys.argv[2])
columns = table.select(booster.feature_names).columns
codes = [one.dictionary_encode().combine_chunks().indices if one.type == "string" else one for one in columns]
booster.inplace_predict(numpy.column_stack([numpy.asarray(one, "f4") for one in codes]))
"""


def measured(code: str, path: Path) -> list[float]:
    """Seconds, and bytes of memory at the peak."""
    runs = [timed(sys.executable, "-c", MEASURE.format(code), path).output.split() for _ in range(3)]
    return [median(map(float, column)) for column in zip(*runs, strict=True)]


def report_at_most(what: str, ours: float, plain: float, most: float, max_extra_seconds: float = 0) -> None:
    measure = f"{ours / plain:.2f}× ({ours:.2f} s against {plain:.2f} s)"
    target = f"at most {most}×" + (f", or {max_extra_seconds} s more" if max_extra_seconds else "")
    report(what, measure, target, ours <= max(most * plain, plain + max_extra_seconds))


def number_table() -> pa.Table:
    events = simulate(ROWS)
    return pa.table({"label": events.y.astype("i1")} | dict(zip(events.features, events.x.T, strict=True)))


def text_table() -> pa.Table:
    """A label, ten columns of numbers and ten of text."""
    random, table = np.random.default_rng(0), number_table().select(range(11))
    for levels in LEVELS:
        names = pa.array([f"level_{number}" for number in range(levels)])
        table = table.append_column(f"one_of_{levels}", names.take(random.integers(levels, size=ROWS)))
    return table


def load_and_predict(name: str, table: pa.Table, work: Path) -> None:
    pyarrow.csv.write_csv(table, work / f"{name}.csv")
    pq.write_table(table, work / f"{name}.parquet")
    cell, run = (*ONE_XGB_FIT[4:], "--set=n_estimators=100", "--set=max_depth=4"), work / f"{name}-run"
    higgs_tune("sweep", "xgb", "--data", work / f"{name}.parquet", "--rows=50000", "--repeats=1", *cell, "--out", run)
    for kind in ("csv", "parquet"):
        data = work / f"{name}.{kind}"
        bare, _ = measured(ARROW_READ, data)
        seconds, peak = measured("load_events(DataOptions((path,)))", data)
        report_at_most(f"loading {name} from {kind}, against Arrow's read", seconds, bare, 1.6, max_extra_seconds=0.2)
        if kind == "csv":
            share = peak / (4 * ROWS * (table.num_columns - 1))
            report("its peak memory against the float32 table", f"{share:.2f}×", "below 3×", share < 3)

        model = run / "model/xgboost.ubj"
        plain = median(timed(sys.executable, "-c", PLAIN_PREDICT, data, model).seconds for _ in range(3))
        ours = median(higgs_tune("predict", run, data, "--out", work / "scores.csv").seconds for _ in range(3))
        report_at_most(f"`predict` on {name} from {kind}, against that read and XGBoost's prediction", ours, plain, 1.3)


def numbers(work: Path) -> None:
    load_and_predict("numbers", number_table(), work)


def text(work: Path) -> None:
    load_and_predict("text", text_table(), work)


def write_wide_tree(path: Path, rows: int) -> None:
    """A label and 1,000 branches. The 980 that are not read hold zeros, which are quick to write."""
    import uproot

    random, basket = np.random.default_rng(0), 25_000
    with uproot.recreate(path) as file:
        for start in range(0, rows, basket):
            columns = {f"used_{number}": random.normal(size=basket).astype("f4") for number in range(20)}
            columns |= {f"other_{number}": np.zeros(basket, "f4") for number in range(980)}
            columns["label"] = random.integers(2, size=basket, dtype="i4")
            if start == 0:
                file.mktree("events", {name: values.dtype for name, values in columns.items()})
            file["events"].extend(columns)


def branches(work: Path) -> None:
    path = work / "wide.root"
    write_wide_tree(path, ROWS)
    bare, _ = measured("uproot.open(path)['events'].arrays(filter_name=['used_*', 'label'], library='np')", path)
    load = "load_events(DataOptions((path,), features=('used_*',), where={!r}))"
    seconds, peak = measured(load.format(None), path)
    report_at_most("loading 20 of 1,000 branches, against uproot's read of those", seconds, bare, 1.3)
    seconds, less = measured(load.format("used_0 > 1.28"), path)
    report_at_most("the same with a selection that keeps a tenth", seconds, bare, 1.3)
    report("peak memory with that selection", f"{less / 1e6:.0f} MB against {peak / 1e6:.0f} MB", "less", less < peak)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["numbers", "text", "branches"]))
@work_option
def main(parts: tuple[str, ...], work: Path) -> None:
    for part in chosen(parts, numbers, text, branches):
        part(work)


if __name__ == "__main__":
    main()
