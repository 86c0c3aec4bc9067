"""Growth with rows, cells, trials and cores, on simulated events. About ten minutes on two cores."""

from pathlib import Path
from statistics import median

import click
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import ONE_XGB_FIT, Timing, chosen, higgs_tune, report, work_option
from higgs_tune.data.simulate import simulate


def write(path: Path, rows: int) -> Path:
    step = min(rows, 1_000_000)
    parts = (simulate(step, 0.01, seed) for seed in range(rows // step))
    tables = (pa.table({"label": part.y} | dict(zip(part.features, part.x.T, strict=True))) for part in parts)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return path


def sweep(out: Path, data: Path, *options: str) -> Timing:
    common = "--scheduler=none", "--repeats=1", *ONE_XGB_FIT
    return higgs_tune("sweep", "xgb", "--data", data, "--out", out, *common, *options, watch_memory=True)


def listed(name: str, values: object) -> str:
    return f"--set={name}={','.join(map(str, values))}"  # type: ignore[call-overload]


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6


def rows(work: Path) -> None:
    grid = "--set=n_estimators=25,50", "--set=max_depth=4,6"
    small, large = (
        sweep(work / f"rows-{size}", write(work / f"{size}.parquet", size), *grid) for size in (10**5, 10**6)
    )
    ratio = large.seconds / small.seconds
    report(
        "1,000,000 rows against 100,000",
        f"{ratio:.1f}× ({large.seconds:.0f} s against {small.seconds:.0f} s)",
        "at most 11×",
        ratio <= 11,
    )
    for cells in (20, 200):
        run = sweep(
            work / f"cells-{cells}",
            work / "1000000.parquet",
            listed("n_estimators", range(1, 21)),
            "--folds=2",
            listed("max_delta_step", range(cells // 20)),
        )
        report(
            f"{cells} cells × 1,000,000 rows",
            f"driver {max(run.driver_bytes) / 1e6:.0f} MB, folder {megabytes(work / f'cells-{cells}'):.0f} MB",
        )


def higgs_size(work: Path) -> None:
    run = sweep(
        work / "higgs",
        write(work / "higgs.parquet", 11_000_000),
        "--set=n_estimators=5,10",
        "--set=max_depth=3,4",
        "--folds=5",
    )
    report(
        "11,000,000 × 28, four cells on 5 folds",
        f"{run.total_bytes / 1e9:.1f} GB, {run.seconds:.0f} s",
        "under 12 GB",
        run.total_bytes < 12e9,
    )


def trials(work: Path) -> None:
    run = sweep(
        work / "trials",
        write(work / "500.parquet", 500),
        listed("gamma", range(2000)),
        "--set=n_estimators=1",
        "--folds=2",
    )
    samples = run.driver_bytes
    early, late = (median(samples[len(samples) * at // 10 :][:5]) / 1e6 for at in (2, 8))
    report(
        "driver memory at a fifth and at four fifths of 2,000 trials",
        f"{early:.0f} MB, {late:.0f} MB ({run.seconds:.0f} s)",
        "no creep",
        late < 1.1 * early,
    )


def cores(work: Path) -> None:
    data, grid = (
        write(work / "cores.parquet", 10**5),
        ("--set=n_estimators=300", "--set=max_depth=4,6", "--set=colsample_bytree=0.5,0.6,0.7,0.8,0.9,1"),
    )
    common = "sweep", "xgb", "--data", data, "--scheduler=none", "--repeats=1", *ONE_XGB_FIT, *grid
    one, two = (
        higgs_tune(*common, "--out", work / f"cpus-{cpus}", f"--cpus={cpus}", pinned=cpus).seconds for cpus in (1, 2)
    )
    report(
        "two cores against one, whole run",
        f"{one / two:.2f}× ({two:.0f} s against {one:.0f} s)",
        "at least 1.85×",
        one / two >= 1.85,
    )


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["rows", "higgs_size", "trials", "cores"]))
@work_option
def main(parts: tuple[str, ...], work: Path) -> None:
    for part in chosen(parts, rows, higgs_size, trials, cores):
        part(work)


if __name__ == "__main__":
    main()
