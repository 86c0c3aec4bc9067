"""Time every feature through every interface, beside a peer or a floor. Words select the sweeps that have them."""

from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.harness import work_option
from benchmarks.matrix.around import time_around
from benchmarks.matrix.features import SIZES, time_features
from benchmarks.matrix.sweeps import CASES, Case, time_sweeps
from benchmarks.matrix.tables import LONG, TABLES


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--quick", is_flag=True, help="Each family, scheduler, metric and interface once, in under 15 minutes.")
@work_option
def main(words: tuple[str, ...], quick: bool, work: Path) -> None:
    for table in TABLES:
        print(f"- {table.name}: {table}")

    cases = [case for case in CASES if case.quick or not quick]
    cases = [case for case in cases if all(word in f"{case.what} {case.table.name} {case.interface}" for word in words)]
    _header("sweep", "table", "through", "peer", "seconds, ours / its", "ratio", "target", "")
    for case, peer, ours, theirs in time_sweeps(work, cases):
        times = f"{ours:.1f} / {theirs:.1f}", f"{ours / theirs:.2f}"
        _row(case.what, case.table.name, case.interface, peer, *times, *_verdict(case, ours, theirs))

    if not words:
        tables, sizes = ((LONG,), SIZES[:1]) if quick else (TABLES, SIZES)
        _floors({table.name: time_around(work, table) for table in tables})
        _floors({f"{rows:,} rows": time_features(work, rows) for rows in sizes})


def _floors(columns: dict[str, Iterator[tuple[str, str, float, float]]]) -> None:
    _header("seconds, ours / floor", "floor", *columns)
    for rows in zip(*map(list, columns.values()), strict=True):
        _row(*rows[0][:2], *(f"{ours:.1f} / {floor:.1f}" for _, _, ours, floor in rows))


def _verdict(case: Case, ours: float, theirs: float) -> tuple[str, str]:
    if theirs >= 5:
        return "win", "met" if ours < theirs else "MISSED"
    if case.on_ray:
        return "", ""
    return "at most 1.5 s behind", "met" if ours <= theirs + 1.5 else "MISSED"


def _header(*cells: str) -> None:
    print()
    _row(*cells)
    print("|---" * len(cells) + "|")


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
