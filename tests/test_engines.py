"""What every engine promises, on toy work, and then what is particular to each."""

import os
import random
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import sklearn
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.harness import wait_for
from higgs_tune.engines import EngineOptions, choice, launcher, machine
from higgs_tune.engines.local import engine as local_engine
from higgs_tune.engines.local import processes
from higgs_tune.engines.tune.address import address_to_join
from higgs_tune.errors import InputError, SweepError
from higgs_tune.search.asha import asha
from tests.toys import in_processes, most_at_once, results_of, toy_engine, toy_plan, toy_round

RAY = pytest.param("ray", marks=pytest.mark.slow)  # each opening of its engine takes seconds


@pytest.fixture(params=["threads", "processes", RAY])
def open_toy(request):
    """Opens an engine whose units all run in the given kind of worker."""
    if request.param == "ray":
        request.getfixturevalue("running_ray")
        return lambda function=float, **options: toy_engine("ray", toy_plan(function), **options)
    if request.param == "processes":
        return lambda function=float, **options: in_processes(toy_plan(function), **options)
    return lambda function=float, **options: toy_engine("local", toy_plan(function, releases_gil=True), **options)


def thread_counts():
    return {library["num_threads"] for library in threadpool_info()}


def test_results_context_and_failures(open_toy, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def add(x): return x + 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "only_here", raising=False)
    import only_here

    def look(x):
        from threadpoolctl import threadpool_info

        threads = {library["num_threads"] for library in threadpool_info()}
        return only_here.add(x), sklearn.get_config()["transform_output"], threads

    log = tmp_path / "ray.log"
    with sklearn.config_context(transform_output="pandas"), open_toy(look, log=log) as engine:
        current = toy_round({"a": {}, "b": {}, "c": {}}, range(4))
        values = {unit.name: result.value for unit, result in engine.score(current)}
        assert values == {unit.name: (10 * unit.split + 1, "pandas", {1}) for unit in current.units}

        # One trial keeps both cores busy.
        assert most_at_once(results_of(engine, toy_round({"a": {"sleep": 0.3}}, range(4)))) == 2
        assert not list(engine.score(toy_round({}, [0])))
        assert {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} == {1}

        waited = engine.submit("the refit", 1, lambda plan, shards, x, threads: (plan.function(x)[0], threads), 4)
        assert waited() == waited() == (5, 2)
        with pytest.raises(SweepError, match="the refit failed: ZeroDivisionError"):
            engine.submit("the refit", 1, lambda plan, shards, threads: 1 / 0)()

        with pytest.raises(SweepError, match=r"^toy d, split 0 failed: KeyError: 'gone'$") as failure:
            list(engine.score(toy_round({"d": {"fail": "key"}}, [0])))
    assert isinstance(failure.value.__cause__, KeyError)
    assert "in toy_unit" in log.read_text()


def test_warnings_come_once_and_an_input_error_passes_through(open_toy):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "muted", module="tests.toys")
        with open_toy() as engine:
            results_of(engine, toy_round({text: {"warn": text} for text in ("one", "two", "muted")}, range(3)))
            with pytest.raises(InputError) as failure:
                list(engine.score(toy_round({"a": {"fail": "input"}}, [0])))
    assert sorted(str(warning.message) for warning in caught if warning.category is UserWarning) == ["one", "two"]
    assert str(failure.value) == "bad k"


def test_a_round_ends_at_its_deadline_and_frees_the_cores(open_toy):
    with open_toy() as engine:
        results_of(engine, toy_round({"a": {}, "b": {}}, [0]))
        started = time.monotonic()
        assert not list(engine.score(toy_round({"a": {"spin": 100}}, range(1, 4), stop_at=started + 1)))
        assert engine.submit("the refit", 1, lambda plan, shards, threads: "done")() == "done"
    assert time.monotonic() - started < 50
    wait_for(lambda: "higgs-tune worker" not in {thread.name for thread in threading.enumerate()}, 20)


def test_declared_memory_limits_how_many_run_at_once(open_toy):
    with open_toy() as engine:
        everything = psutil.virtual_memory().total
        assert most_at_once(results_of(engine, toy_round({"a": {"sleep": 0.1}}, range(4), memory=everything))) == 1


@pytest.mark.parametrize("open_toy", ["processes", RAY], indirect=True)
def test_a_killed_worker_is_retried(open_toy, tmp_path):
    with open_toy() as engine:
        results = results_of(engine, toy_round({"a": {"die": str(tmp_path / "died"), "once": True}}, range(6)))
    assert (tmp_path / "died").exists() and sorted(result.value for result in results) == [0, 10, 20, 30, 40, 50]


@pytest.mark.parametrize("open_toy", ["threads", RAY], indirect=True)
def test_two_sweeps_in_two_threads_finish_and_leave_the_caller_as_it_was(open_toy):
    both_open = threading.Barrier(2)

    def sweep(offset):
        with open_toy(lambda x: x + offset) as engine:
            both_open.wait(100)
            results = results_of(engine, toy_round({"a": {"sleep": 0.05 * offset}, "b": {}}, range(3)))
        return sorted(result.value for result in results)

    with threadpool_limits(3), ThreadPoolExecutor(2) as pool:
        before = sys.stdout, sys.stderr, warnings.showwarning, thread_counts()
        assert list(pool.map(sweep, [1, 2])) == [[1, 1, 11, 11, 21, 21], [2, 2, 12, 12, 22, 22]]
        assert (sys.stdout, sys.stderr, warnings.showwarning, thread_counts()) == before


@pytest.mark.parametrize(
    "options",
    [{"name": "dask"}, {"cpus": 0}, {"name": "local", "dashboard": True}, {"name": "local", "callbacks": [1]}],
)
def test_options_that_cannot_be_met_are_refused(options):
    with pytest.raises(InputError):
        EngineOptions(**options)


# The local engine


@pytest.fixture
def cold(monkeypatch):
    monkeypatch.setattr(processes, "_spare", [])
    yield
    for pool in processes._spare:
        pool.shutdown(kill_workers=True)


def test_a_small_sweep_starts_no_process_and_imports_no_ray():
    code = """if True:
        import sys, psutil
        from tests.toys import *
        with toy_engine("auto") as engine:
            assert {result.pid for result in results_of(engine, toy_round({"a": {}}, range(3)))} == {os.getpid()}
        assert engine.name == "local" and "ray" not in sys.modules and not psutil.Process().children()
    """
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"RAY_ADDRESS": "local"})


def test_a_longer_sweep_moves_to_processes_which_the_next_one_reuses(cold):
    def first_other_process(engine):
        results = engine.score(toy_round({"a": {"sleep": 0.05}}, range(2000)))
        pids = [next(results)[1].pid]
        while pids[-1] == os.getpid():
            pids.append(next(results)[1].pid)
        results.close()
        return pids

    with toy_engine("local") as engine:
        assert first_other_process(engine)[0] == os.getpid()  # the work did not wait for the processes
    with in_processes(toy_plan()) as engine:
        before = {result.pid for result in results_of(engine, toy_round({"a": {"sleep": 0.05}}, range(6)))}
    with toy_engine("local", toy_plan(lambda x: -x)) as engine:
        results = results_of(engine, toy_round({"a": {"sleep": 0.05}}, range(20)))
    assert {result.pid for result in results} - {os.getpid()} == before and len(before) == 2
    assert sorted(result.value for result in results) == list(range(-190, 10, 10))


def test_a_worker_gets_the_splits_that_it_has_had():
    with toy_engine("local", toy_plan(releases_gil=True)) as engine:
        results = results_of(engine, toy_round({name: {"sleep": 0.02} for name in "abcde"}, range(7)))
    assert len({(result.thread, result.value) for result in results}) < 14  # all, if each took the next


def test_short_units_travel_in_batches(monkeypatch):
    sizes, start = [], local_engine.LocalEngine._start
    monkeypatch.setattr(local_engine.LocalEngine, "_start", lambda *call: sizes.append(len(call[2])) or start(*call))
    with toy_engine("local", toy_plan(releases_gil=True)) as engine:
        results_of(engine, toy_round({"a": {}}, range(3000)))
    assert len(sizes) < 500


def test_a_model_that_cannot_be_pickled_stays_in_the_caller_s_process(cold, tmp_path):
    lock = threading.Lock()
    with toy_engine("local", toy_plan(lambda x: lock and x), log=tmp_path / "log") as engine:
        results = results_of(engine, toy_round({"a": {"sleep": 0.05}}, range(4), total=1000))
    assert {result.pid for result in results} == {os.getpid()} and "pickle" in (tmp_path / "log").read_text()


def test_an_error_that_cannot_be_pickled_still_arrives():
    with in_processes(toy_plan()) as engine, pytest.raises(SweepError, match="Unpicklable: 1 and 2"):
        list(engine.score(toy_round({"a": {"fail": "odd"}}, [0])))


@pytest.mark.slow
def test_a_unit_that_always_kills_its_worker_ends_the_sweep(tmp_path):
    with in_processes(toy_plan()) as engine, pytest.raises(SweepError, match="toy a, split 0 died 6 times"):
        list(engine.score(toy_round({"a": {"die": str(tmp_path / "never")}}, [0])))


def test_memory_is_limited_by_a_batch_job_s_control_group_and_by_slurm(tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text("4:memory:/old\n3:cpu:/job\n0::/job/step\n")
    limits = {"job/step/memory.max": "max", "job/memory.max": "3000\n", "memory/old/memory.limit_in_bytes": "2000"}
    for name, text in limits.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(machine._cgroup_limits(tmp_path / "cgroup", tmp_path)) == [2000, 3000]
    used = psutil.Process().memory_info().rss
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str((used >> 20) + 500))
    assert machine.granted_memory() == pytest.approx(500 << 20, rel=0.1)


# The choice of engine


@pytest.fixture
def ray_starts_at_once(monkeypatch):
    """Scales the rule's constants, so that a toy sweep counts as long."""
    for name, value in {"_RAY_START_SECONDS": 0.1, "_RAY_UNIT_SECONDS": 0, "_MEASURED_SECONDS": 0.1}.items():
        monkeypatch.setattr(choice, name, value)


@pytest.mark.slow
def test_auto_moves_to_ray_in_the_middle_of_a_round(running_ray, ray_starts_at_once):
    notes = []
    with toy_engine("auto", toy_plan(releases_gil=True), notes=notes) as engine:
        assert engine.name == "local"
        pids = [result.pid for result in results_of(engine, toy_round({"a": {"sleep": 0.1}}, range(12), total=500))]
        assert engine.name == "ray"
    assert pids[0] == os.getpid() != pids[-1] and len(notes) == 1 and "moves to Ray" in notes[0]


@pytest.mark.parametrize("reason", ["little work", "a deadline", "a limit"])
def test_auto_stays_local(ray_starts_at_once, monkeypatch, reason):
    if reason == "a limit":
        monkeypatch.setattr(choice, "limit_against_ray", lambda: "too few files")
    plan = toy_plan(releases_gil=True, deadline=time.monotonic() + 100 if reason == "a deadline" else None)
    with toy_engine("auto", plan) as engine:
        results_of(engine, toy_round({"a": {"sleep": 0.1}}, range(6), total=6 if reason == "little work" else 150))
        assert engine.name == "local"


@pytest.mark.parametrize(
    ("address", "message"),
    [("http://127.0.0.1:8265", "HOST:PORT"), ("ray://127.0.0.1:10001", "Ray Client"), ("head", "HOST:PORT")],
)
def test_a_bad_address_is_one_line(monkeypatch, address, message):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(InputError, match=message), toy_engine("auto"):
        pass


def test_what_a_dead_cluster_left_behind_is_ignored(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("metadata: {data: events.parquet}")
    (tmp_path / "ray").mkdir()
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{port.getsockname()[1]}"
        (tmp_path / "ray/ray_current_cluster").write_text(address)
        assert address_to_join() is None and launcher.launcher_config() is None and launcher.cluster_data() is None
        with monkeypatch.context() as named, pytest.raises(InputError, match="no Ray cluster answers"):
            named.setenv("RAY_ADDRESS", address)
            address_to_join()
        port.listen()
        assert address_to_join() == address


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("splits", [1, 2, 3, 9, 25, 27, 243])
def test_asha_decides_as_ray_s_scheduler_does(splits):
    from ray.tune.schedulers import ASHAScheduler

    chance, ours = random.Random(splits), asha(splits)
    theirs = ASHAScheduler("folds", "loss", "min", max_t=splits, grace_period=1, reduction_factor=3)
    trials = [SimpleNamespace(trial_id=str(number)) for number in range(40)]
    for trial in trials:
        theirs.on_trial_add(None, trial)
    for folds in sorted({1, *chance.sample(range(1, splits + 1), min(splits, 8))}):
        for trial in trials:
            loss = chance.choice([chance.random(), chance.random(), 0.5, np.nan])
            stop = theirs.on_trial_result(None, trial, {"folds": folds, "loss": loss}) == theirs.STOP
            assert ours(trial.trial_id, folds, loss) == stop
