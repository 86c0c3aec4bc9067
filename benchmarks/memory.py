"""A sweep's peak memory, as a multiple of its float32 table. About three minutes on two cores. It needs Linux.

Run it on an idle machine: where threads wait for a core, the local engine starts processes, which need more memory.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import report, timed, work_option


@dataclass(frozen=True)
class Table:
    row_count: int
    column_count: int
    signal_fraction: float
    max_ratio: float  # the target


TABLES = {"long": Table(1_000_000, 28, 0.01, 5), "wide": Table(2_000, 5_000, 0.2, 10)}
SWEEPS = {
    "one cell, 3 folds, one core": "--set=n_estimators=5 --set=max_depth=3 --folds=3 --cpus=1",
    "four cells, 5 folds, two cores": "--set=n_estimators=3,5 --set=max_depth=4,6 --folds=5 --cpus=2",
}
COMMON_OPTIONS = "--set=gamma=0 --set=colsample_bytree=1 --repeats=1 --engine=local"
# Sampling would miss a short peak, so the command prints the kernel's record of its peak RSS.
LAUNCHER = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
from higgs_tune.cli import main
main()
"""


def write_table(path: Path, table: Table) -> None:
    random = np.random.default_rng(0)
    columns = random.standard_normal((table.column_count, table.row_count), np.float32)
    label = random.random(table.row_count) < table.signal_fraction
    columns[:5] += 0.5 * label
    features = {f"f{index}": values for index, values in enumerate(columns)}
    pq.write_table(pa.table({"label": label} | features), path, use_dictionary=False)


def measure_peak_bytes(*arguments: object) -> int:
    """Return the larger of the driver's peak RSS and the sampled PSS of all its processes, with the interpreter."""
    timing = timed(sys.executable, "-c", LAUNCHER, *arguments, watch_memory=True)
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+) kB", timing.output)
    return max(1024 * int(kilobytes), timing.total_bytes)


@click.command(help=__doc__)
@click.argument("table_names", nargs=-1, type=click.Choice(list(TABLES)))
@work_option
def main(table_names: tuple[str, ...], work: Path) -> None:
    for name in table_names or TABLES:
        table = TABLES[name]
        path = work / f"{name}.parquet"
        write_table(path, table)
        for index, (title, options) in enumerate(SWEEPS.items()):
            arguments = f"{options} {COMMON_OPTIONS}".split()
            peak_bytes = measure_peak_bytes(
                "sweep", "xgb", "--data", path, "--out", work / f"{name}-{index}", *arguments
            )
            ratio = peak_bytes / (4 * table.row_count * table.column_count)
            report(
                f"{table.row_count:,} × {table.column_count:,}, {title}",
                f"{ratio:.1f}× the table ({peak_bytes / 1e6:,.0f} MB)",
                f"at most {table.max_ratio:g}×",
                ratio <= table.max_ratio,
            )


if __name__ == "__main__":
    main()
