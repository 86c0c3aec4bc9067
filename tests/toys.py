"""Toy work for the engines' tests. A trial's config says what its units do."""

import os
import signal
import threading
import time
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyarrow as pa

from benchmarks.harness import wait_for
from higgs_tune.engines import EngineOptions, open_engine
from higgs_tune.errors import InputError
from higgs_tune.models.threads import end_if_cancelled
from higgs_tune.search import work
from higgs_tune.search.units import Cell, Round, Trial, Unit

_patching = threading.Lock()


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def toy_unit(plan, shards, unit):
    config, started = unit.trial.config, time.time()
    time.sleep(config.get("sleep", 0))
    spin_until = time.time() + config.get("spin", 0)
    while time.time() < spin_until:
        end_if_cancelled()
    if "warn" in config:
        with warnings.catch_warnings():  # as scikit-learn does, which makes Python forget what it has shown
            pass
        warnings.warn(config["warn"], UserWarning, stacklevel=1)
    if "fail" in config:
        raise {"input": InputError("bad k"), "key": KeyError("gone"), "odd": Unpicklable(1, 2)}[config["fail"]]
    if "die" in config and os.getpid() != plan.driver and not Path(config["die"]).exists():
        if config.get("once"):
            Path(config["die"]).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    value = plan.function(np.from_dlpack(shards.tables[0]["x"].chunk(0))[unit.split])
    where = {"pid": os.getpid(), "thread": threading.get_ident(), "span": (started, time.time())}
    return SimpleNamespace(value=value, **where)


def toy_plan(function=float, releases_gil=False, deadline=None):
    family = SimpleNamespace(name="toy", warm_up=lambda: None, releases_gil=releases_gil)
    return SimpleNamespace(
        family=family, metric=SimpleNamespace(sign=1), deadline=deadline, function=function, driver=os.getpid()
    )


@contextmanager
def toy_engine(name, plan=None, log=None, notes=None, **options):
    shards = SimpleNamespace(tables=[pa.table({"x": 10.0 * np.arange(5000)})])
    options = EngineOptions(name, **{"cpus": 2} | options)
    note = ([] if notes is None else notes).append
    with ExitStack() as stack:
        with _patching, mock.patch.object(work, "score_unit", toy_unit):
            engine = stack.enter_context(open_engine(options, plan or toy_plan(), shards, log, note))
        yield engine


@contextmanager
def in_processes(plan, **options):
    """The local engine, once its work has moved to processes."""
    with toy_engine("local", plan, **options) as engine:
        engine.workers.want_processes(engine.cpus)
        wait_for(lambda: engine.workers.usable() and len(engine.workers.processes) == engine.cpus)
        yield engine


def toy_round(configs, splits, total=None, memory=1, progress=None, stop_at=None):
    """`configs` are by the trial's name."""
    trials = [Trial(name, f"toy {name}", config) for name, config in configs.items()]
    cells = [Cell(trial.key, trial, {}, {}, {}) for trial in trials]
    units = [Unit((cell,), split, 1.0, memory) for cell in cells for split in splits]
    return Round("toy", units, cells, total or max(splits) + 1, progress or (lambda trial: {"folds": 1}), stop_at)


def results_of(engine, current):
    results = list(engine.score(current))
    assert sorted(unit.name for unit, _ in results) == sorted(unit.name for unit in current.units)
    return [result for _, result in results]


def most_at_once(results):
    return max(sum(other.span[0] <= result.span[0] < other.span[1] for other in results) for result in results)
