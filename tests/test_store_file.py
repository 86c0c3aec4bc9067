"""The run directory's store under open readers, and its files after damage."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import pytest

from higgs_tune.runs import database
from higgs_tune.runs.store import FoldResult, Store, Tally
from tests.helpers import assert_same_result, fits_stored, query, sets, write_events

OPTIONS = [*sets(n_estimators="2,3", max_depth=2, gamma=0, colsample_bytree=1), "--folds=2", "--repeats=1", "--cpus=1"]


@pytest.fixture(scope="module")
def reference(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("store")
    data = write_events(directory / "events.parquet", 300, 0.2)
    cli("sweep", "xgb", "--data", data, "--out", directory / "run", *OPTIONS)
    return directory / "run"


@pytest.fixture
def run(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "run?#%")


@pytest.fixture
def sweep(cli, reference, run, monkeypatch):
    monkeypatch.setattr("higgs_tune.commands.sweep.write_page", lambda path, page: path.write_text(""))
    data = reference.with_name("events.parquet")
    return lambda *options, ok=True: cli("sweep", "xgb", "--data", data, "--out", run, *OPTIONS, *options, ok=ok)


@pytest.fixture(autouse=True)
def short_reader_timeout(monkeypatch):
    monkeypatch.setattr(database, "_READER_TIMEOUT_SECONDS", 0.01)


@contextmanager
def open_cursor(path):
    with closing(sqlite3.connect(path)) as connection:
        cursor = connection.execute("select split from tallies")
        cursor.fetchone()
        yield cursor


def add_fold(store, split):
    store.add(FoldResult(split, {"cell": Tally(np.zeros(9))}, np.zeros(1), {}, 1.0, "host"))


def test_an_open_cursor_neither_ends_a_sweep_nor_is_ended(sweep, run, reference, tmp_path):
    with open_cursor(run / "evidence.sqlite") as cursor:
        sweep("--set=eta=0.1")
        assert len(cursor.fetchall()) == 3
    assert [path.name for path in run.glob("evidence*")] == ["evidence.sqlite"]
    copy = shutil.copytree(run, tmp_path / "copy")
    assert fits_stored(copy) == 2 * fits_stored(reference) and query(copy, "pragma journal_mode") == [("delete",)]


def test_folds_written_past_readers_survive_a_kill(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9") / "evidence.sqlite"
    path.parent.mkdir()
    with closing(Store(path)) as store:
        for split in range(3):
            add_fold(store, split)
        with open_cursor(path):
            add_fold(store, 3)
            with open_cursor(database.find_database(path)):
                add_fold(store, 4)
        killed = shutil.copytree(path.parent, tmp_path / "killed") / path.name
    for read_only in (True, False):
        with closing(Store(killed, read_only)) as store:
            assert store.get_splits_by_cell() == {"cell": [0, 1, 2, 3, 4]} and len(store.fits()) == 5
    assert list(killed.parent.iterdir()) == [killed]


def test_a_run_is_read_after_its_writer_was_killed_in_a_transaction(cli, run):
    expected = cli("compare", run, run).out
    code = """if True:
        import os, sqlite3, sys
        connection = sqlite3.connect(sys.argv[1])
        connection.execute("pragma cache_size = 1")
        connection.execute("update tallies set blocks = zeroblob(100000)")
        os._exit(0)
    """
    subprocess.run([sys.executable, "-c", code, run / "evidence.sqlite"], check=True)
    assert (run / "evidence.sqlite-journal").exists() and cli("compare", run, run).out == expected


def truncate(path, fraction):
    os.truncate(path, int(path.stat().st_size * fraction))


def overwrite_histogram(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("update histograms set histogram = zeroblob(length(histogram))")


def overwrite_column_name(path, name):
    path.write_bytes(path.read_bytes().replace(b"histogram blob", name + b" blob"))


DAMAGE = {
    "half": lambda path: truncate(path, 0.5),
    "last bytes": lambda path: os.truncate(path, path.stat().st_size - 10),
    "empty": lambda path: truncate(path, 0),
    "binary": lambda path: path.write_bytes(b"\xff" * 4096),
    "other JSON": lambda path: path.write_text("[]"),
    "no keys": lambda path: path.write_text("{}"),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("name", ["run.json", "summary.json", "details.json", "evidence.sqlite"])
def test_a_damaged_file_is_named_in_one_line(cli, run, name):
    content = (run / name).read_bytes()
    for damage_name, damage in DAMAGE.items():
        (run / name).write_bytes(content)
        damage(run / name)
        for command in (["report", run, "--fn-cost=9"], ["compare", run, run]):
            error = cli(*command, ok=False).err
            assert error.count("\n") == 1 and (name in error or damage_name == "deleted"), damage_name


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("evidence.sqlite", DAMAGE["half"]),
        ("evidence.sqlite", DAMAGE["binary"]),
        ("evidence.sqlite", overwrite_histogram),
        ("evidence.sqlite", lambda path: overwrite_column_name(path, b"histogrAx")),
        ("evidence.sqlite", lambda path: overwrite_column_name(path, b"(\xffstogram")),
        ("summary.json", DAMAGE["half"]),
    ],
)
def test_the_sweep_s_command_repairs_the_run_as_the_error_says(cli, sweep, run, reference, name, damage):
    damage(run / name)
    assert "run the sweep's command again" in cli("compare", run, run, ok=False).err
    output = sweep().out
    assert_same_result(run, reference)
    cli("compare", run, run)
    assert (run / "evidence-damaged.sqlite").exists() == ("fitted again" in output) == (name == "evidence.sqlite")


def test_a_sweep_leaves_a_run_with_a_damaged_run_file_alone(sweep, run):
    truncate(run / "run.json", 0.5)
    content = (run / "evidence.sqlite").read_bytes()
    error = sweep(ok=False).err
    assert "run.json is damaged" in error and "continues" not in error
    assert (run / "evidence.sqlite").read_bytes() == content
