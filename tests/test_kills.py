"""Runs that are interrupted, on each kind of worker, against one that is not."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from benchmarks.harness import wait_for
from tests.helpers import assert_same_result, finish, fits_stored, sets, summary_of

pytestmark = pytest.mark.slow
GRID = [*sets(n_estimators="50,150", max_depth="2,4", gamma=0, colsample_bytree="0.6,1"), "--repeats=3", "--cpus=2"]
# XGBoost with a pause in each fit, so that there is time to strike. As a family that holds the GIL, it gets processes.
SCRIPT = """
import time
from higgs_tune import run_script
from higgs_tune.models import find_family

class Paused(type(find_family("xgb"))):
    releases_gil = {releases_gil}

    def score_cells(self, *arguments):
        time.sleep({pause})
        return super().score_cells(*arguments)

run_script(Paused())
"""
KILLS = 8
WORKERS = {"threads": "local", "processes": "local", "ray": "ray"}


@pytest.fixture(scope="module")
def start(events_file, tmp_path_factory):
    def start(workers, out, pause=0.05):
        script = tmp_path_factory.mktemp("script") / "paused.py"
        script.write_text(SCRIPT.format(releases_gil=workers == "threads", pause=pause))
        return subprocess.Popen(
            [sys.executable, script, "--data", events_file, "--out", out, "--engine", WORKERS[workers], *GRID],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell starts background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    return start


@pytest.fixture(scope="module")
def undisturbed(start, tmp_path_factory):
    out, began = tmp_path_factory.mktemp("undisturbed"), time.monotonic()
    finish(start("threads", out))
    return out, time.monotonic() - began


def assert_as_if_undisturbed(run, undisturbed):
    assert_same_result(run, undisturbed[0])
    assert fits_stored(run) == fits_stored(undisturbed[0])


def alive_in_session(leader):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getsid(process.pid) == leader and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def strike(run, how):
    """Signal a run, and see that all its processes end."""
    started = psutil.Process(run.pid).children(recursive=True)
    if how == signal.SIGINT:
        os.killpg(run.pid, how)  # as a terminal does
    else:
        run.send_signal(how)
    run.wait(30)
    assert not psutil.wait_procs(started, 15)[1]
    wait_for(lambda: not alive_in_session(run.pid))


@pytest.mark.parametrize("workers", WORKERS)
def test_ctrl_c_and_sigkill_at_random_moments(start, undisturbed, tmp_path, workers):
    chance, kills, out = random.Random(workers), 0, tmp_path / "0"
    seconds = undisturbed[1] * (3 if workers == "ray" else 1)
    while kills < KILLS or out.exists():
        stored, run = fits_stored(out), start(workers, out)
        try:
            run.wait(chance.uniform(0.3, seconds) if kills < KILLS else 300)
        except subprocess.TimeoutExpired:
            kills += 1
            strike(run, signal.SIGINT if kills % 2 else signal.SIGKILL)
        wait_for(lambda leader=run.pid: not alive_in_session(leader))
        shown, errors = run.communicate()
        if run.returncode:
            assert run.returncode in (130, -signal.SIGINT, -signal.SIGKILL) or "KeyboardInterrupt" in errors, errors
            assert "Winner" not in shown or (out / "summary.json").exists()
            assert fits_stored(out) >= stored or (out / "evidence.sqlite-journal").exists()
        else:
            assert_as_if_undisturbed(out, undisturbed)
            out = tmp_path / str(int(out.name) + 1)


def test_ctrl_c_and_sigterm_say_so_in_one_line_and_any_engine_continues(start, undisturbed, tmp_path):
    for how in (signal.SIGINT, signal.SIGTERM):
        for workers in WORKERS:
            stored, run = fits_stored(tmp_path), start(workers, tmp_path, pause=0.5)
            wait_for(lambda stored=stored: fits_stored(tmp_path) > stored, 120)
            strike(run, how)
            out, err = finish(run, 130)
            assert "Interrupted" in err and "\n" not in err.strip() and "Winner" not in out, (workers, how, err)
    finish(start("threads", tmp_path, pause=0.5))  # another pause would be other code
    assert_as_if_undisturbed(tmp_path, undisturbed)
    assert summary_of(tmp_path)["engine"] == "local"


@pytest.mark.parametrize(
    ("workers", "titles"), [("processes", ["LokyProcess"] * 2), ("ray", ["ray::xgb", "ray::CrossValidation"] * 2)]
)
def test_killed_workers_and_trials_are_replaced(start, undisturbed, tmp_path, workers, titles):
    run = start(workers, tmp_path, pause=0.4)

    def kill(title):
        for process in psutil.Process(run.pid).children(recursive=True):
            with suppress(psutil.Error):
                if title in "".join(process.cmdline()):
                    process.kill()
                    return True

    for count, title in enumerate(titles, 1):
        wait_for(lambda count=count, title=title: fits_stored(tmp_path) >= 5 * count and kill(title), 120)
    finish(run)
    assert_as_if_undisturbed(tmp_path, undisturbed)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize("workers", ["threads", "ray"])
def test_a_full_disk_is_one_error_and_loses_no_finished_work(start, undisturbed, tmp_path, workers):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", tmp_path], check=True)
    try:
        out, err = finish(start(workers, tmp_path / "run"), 1)
        assert err.count("\n") == 1 and "Winner" not in out and fits_stored(tmp_path / "run") > 0
        assert "full" in err or "No space" in err
        subprocess.run(["mount", "-o", "remount,size=50m", tmp_path], check=True)
        finish(start("threads", tmp_path / "run"))
        assert_as_if_undisturbed(tmp_path / "run", undisturbed)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
