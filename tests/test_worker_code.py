"""Worker processes run the driver's code under the driver's library versions, or do not run at all."""

# ruff: noqa: F811

import os
import socket
import subprocess
import sys
import warnings

import numpy as np
import pytest

from benchmarks.harness import wait_for
from higgs_tune import InputError, SweepCV, SweepError, SweepWarning
from higgs_tune.engines.tune import address as ray_address
from tests.toys import in_processes, results_of, toy_engine, toy_plan, toy_round
from tests.user_code import SOURCE, import_user_module  # noqa: F401


@pytest.fixture(params=["processes", pytest.param("ray", marks=pytest.mark.slow)])
def call_in_workers(request):
    """Returns the set of values that a function gives for 0 in worker processes."""
    if request.param == "ray":
        request.getfixturevalue("running_ray")

    def call(function):
        plan = toy_plan(function)
        with toy_engine("ray", plan) if request.param == "ray" else in_processes(plan) as engine:
            results = results_of(engine, toy_round({name: {} for name in "abcd"}, [0]))
        assert os.getpid() not in {result.pid for result in results}
        return {result.value for result in results}

    return call


def test_kept_workers_see_a_reload_and_the_driver_s_assignments(call_in_workers, import_user_module):
    assert call_in_workers(import_user_module().Shift().transform) == {5}
    module = import_user_module(("x * SIGN +", "x + SIGN +"))
    module.SIGN = 10
    module.Shift.offset = 200
    assert call_in_workers(module.Shift().transform) == {210}


def test_kept_processes_see_lazy_imports_and_the_environment(import_user_module, monkeypatch):
    def read_settings(x):
        from user_module import MISS_COST

        return MISS_COST, os.environ["HIGGS_TUNE_TEST_SETTING"]

    for value in (3, 4):
        import_user_module().MISS_COST = np.float64(value)
        monkeypatch.setenv("HIGGS_TUNE_TEST_SETTING", str(value))
        with in_processes(toy_plan(read_settings)) as engine:
            (result,) = results_of(engine, toy_round({"a": {}}, [0]))
        assert result.value == (value, str(value))


def test_a_file_edited_without_a_reload_keeps_the_fits_in_the_driver(import_user_module, tmp_path):
    transform = import_user_module().Shift().transform
    import_user_module(("x * SIGN +", "x * SIGN -"), reload=False)
    log = tmp_path / "log"
    with toy_engine("local", toy_plan(transform), log=log) as engine:
        engine.workers.want_processes(1)
        wait_for(lambda: engine.workers.usable() and log.exists())
        results = results_of(engine, toy_round({name: {} for name in "abcd"}, [0]))
    assert {(result.pid, result.value) for result in results} == {(os.getpid(), 5)}
    assert "the source of user_module.Shift.transform" in log.read_text()


@pytest.mark.slow
def test_a_notebook_s_family_still_follows_its_globals_after_a_refit_on_ray(running_ray):
    notebook = {"__name__": "__main__"}
    exec(SOURCE, notebook)
    y = np.arange(200) % 2
    x = np.random.default_rng(0).normal(y)[:, None]
    scores = []
    for sign in (1, -1):
        notebook["SIGN"] = sign
        with warnings.catch_warnings(action="ignore", category=SweepWarning):
            scores.append(SweepCV(notebook["Linear"](), cv=2, repeats=1, engine="ray").fit(x, y).best_score_)
    assert scores[0] > 0.7 and scores[1] == pytest.approx(1 - scores[0])


@pytest.mark.slow
def test_a_ray_node_with_another_library_version_is_refused(running_ray, monkeypatch):
    import xgboost

    message = rf"node \S+ has xgboost {xgboost.__version__}, but the driver has 9\.0;"
    monkeypatch.setattr(xgboost, "__version__", "9.0")
    plan = toy_plan()
    plan.family.libraries = ("xgboost",)
    with pytest.raises(SweepError, match=message), toy_engine("ray", plan) as engine:
        results_of(engine, toy_round({"a": {}}, [0]))


@pytest.fixture
def address_file(tmp_path, monkeypatch):
    """The file that `ray start` leaves, with the address of a listener in this process."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    path = tmp_path / "ray/ray_current_cluster"
    path.parent.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        path.write_text(f"127.0.0.1:{listener.getsockname()[1]}")
        assert ray_address.address_to_join() == path.read_text()
        yield path


needs_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="acts as a second user")
OTHER_USER_ID = 65534


@needs_root
def test_an_address_file_of_another_user_is_ignored(address_file):
    os.chown(address_file, OTHER_USER_ID, -1)
    assert ray_address.address_to_join() is None


@needs_root
def test_a_stale_address_whose_port_another_user_has_taken_is_ignored(address_file, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address_file.write_text(f"127.0.0.1:{listener.getsockname()[1]}")
        holder = subprocess.Popen(["sleep", "60"], pass_fds=[listener.fileno()], user=OTHER_USER_ID)
    try:
        assert ray_address.address_to_join() is None
        monkeypatch.setenv("RAY_ADDRESS", address_file.read_text())  # naming it is the user's own decision
        assert ray_address.address_to_join() == address_file.read_text()
    finally:
        holder.kill()
        holder.wait()


def test_ray_address_auto_needs_a_ray_of_the_user_s_own(address_file, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert ray_address.address_to_join() == address_file.read_text()
    address_file.write_bytes(b"\xff")
    monkeypatch.setattr(ray_address, "iterate_own_processes", list)  # other tests may be running a Ray
    with pytest.raises(InputError, match="this user runs no Ray"):
        ray_address.address_to_join()
