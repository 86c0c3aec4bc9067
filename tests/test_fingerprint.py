"""The fingerprint changes with the behaviour of the user's code, and with nothing else."""

import argparse
import importlib
import os
import subprocess
import sys
from itertools import count

import numpy as np
import pytest

from higgs_tune.provenance.fingerprint import compute_digest, compute_fingerprint

SOURCE = """
import enum, functools, logging, re, typing
from dataclasses import dataclass, field
from random import choice
import numpy as np
from numpy.random import normal
import HELPER as helper

logger = logging.getLogger(__name__)
MISS_COST = 1
TABLE = {"weights": np.array([1.0, 2.0]), "names": {"a", "b", "c"}, "pattern": re.compile("x+")}
UNUSED = 10
TABLE["samplers"] = choice, normal

class Mode(enum.Enum):
    FAST = "fast"

class Pair(typing.NamedTuple):
    first: int = 3

@dataclass(frozen=True, slots=True)
class Settings:
    rate: float = 0.25
    names: list = field(default_factory=list)

def decorate(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments) + 11
    return wrapper

@functools.cache
def get_offset():
    return 12

def make_scale(factor):
    return lambda x: factor * x

scale = make_scale(13)
rounded = functools.partial(round, ndigits=14)
vectorized = np.vectorize(lambda x: x + 22)

class Base:
    limit = 15
    @property
    def width(self):
        return 16
    @staticmethod
    def shift(x):
        return x - 17

class Model(Base):
    @decorate
    def fit(self, x, y=18, *, z=19):
        from HELPER import LAZY
        class Local:
            depth = 21
        try:
            total = max(x, y)
        except ValueError:
            pass
        if x in {"u", "v", "w"}:
            logger.info("fit")
        values = [item * MISS_COST for item in TABLE["weights"]]
        return total, values, LAZY, helper.transform(scale(x)), get_offset(), rounded, vectorized, Mode, Pair, Settings
"""
HELPER = """
FACTOR = 31
LAZY = 32
def transform(x):
    return FACTOR * x + 33
def unused():
    return 34
"""
_module_numbers = count()


@pytest.fixture
def fingerprint_source(tmp_path, monkeypatch):
    """Imports the sources under a new file name on every call, after the given replacements."""
    monkeypatch.syspath_prepend(tmp_path)

    def fingerprint(*replacements):
        name = f"edited_{next(_module_numbers)}"
        sources = {name: SOURCE.replace("HELPER", "edited_helper"), "edited_helper": HELPER}
        for old, new in replacements:
            assert sum(source.count(old) for source in sources.values()) == 1, old
            sources = {module: source.replace(old, new) for module, source in sources.items()}
        for module, source in sources.items():
            (tmp_path / f"{module}.py").write_text(source)
        importlib.invalidate_caches()
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        try:
            return compute_fingerprint({"model": importlib.import_module(name).Model()})
        finally:
            for module in sources:
                sys.modules.pop(module, None)

    return fingerprint


@pytest.mark.parametrize(
    ("old", "new", "label"),
    [
        ("MISS_COST = 1", "MISS_COST = 1.0", "global MISS_COST"),
        ("[1.0, 2.0]", "[1.0, 2.5]", "global TABLE"),
        ('"b", "c"', '"b", "d"', "global TABLE"),
        ("x+", "y+", "global TABLE"),
        ('"fast"', '"quick"', "attribute Mode.FAST"),
        ("0.25", "0.5", "default arguments of Settings.__init__"),
        ("+ 11", "- 11", "code of Model.fit"),
        ("return 12", "return 0", "code of get_offset"),
        ("(13)", "(0)", "variable factor of make_scale.<lambda>"),
        ("=14", "=0", "global rounded"),
        ("x + 22", "x + 0", "code of <lambda>"),
        ("= 15", "= 0", "attribute Base.limit"),
        ("return 16", "return 0", "code of Base.width"),
        ("x - 17", "17 - x", "code of Base.shift"),
        ("y=18", "y=0", "default arguments of Model.fit"),
        ("z=19", "z=0", "default arguments of Model.fit"),
        ("= 21", "= 0", "code of Model.fit"),
        ("except ValueError", "except KeyError", "code of Model.fit"),
        ("= 31", "= 0", "global FACTOR"),
        ("= 32", "= 0", "global LAZY"),
        ("+ 33", "+ 0", "code of transform"),
    ],
)
def test_an_edit_changes_the_entry_that_names_it(fingerprint_source, old, new, label):
    before = fingerprint_source().digests
    after = fingerprint_source((old, new)).digests
    changed_labels = {name.partition(" #")[0] for name in before if before[name] != after.get(name)}
    assert label in changed_labels and len(changed_labels) <= 2


def test_comments_docstrings_layout_file_name_and_unused_code_do_not_count(fingerprint_source):
    before = fingerprint_source()
    after = fingerprint_source(
        ("import numpy as np", "# A comment.\n\n\nimport numpy as np"),
        ("z=19):", 'z=19):\n        """A docstring."""'),
        ("class Base:", 'class Base:\n    """Another."""'),
        ("class Local:", 'class Local:\n            """A third."""'),
        ("max(x, y)", "max(\n                x,\n                y,\n            )"),
        ("def shift(x):", "def shift(x: float) -> float:"),
        ("UNUSED = 10", "UNUSED = 0"),
        ("return 34", "return 0"),
    )
    assert after == before and before.is_complete and before.package_names == {"numpy"}


def test_the_fingerprint_is_equal_in_processes_with_other_hash_seeds(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    ending = "from higgs_tune.provenance.fingerprint import compute_digest\nprint(compute_digest(Model()))"
    (tmp_path / "script.py").write_text(SOURCE.replace("HELPER", "helper") + ending)
    outputs = {
        subprocess.check_output([sys.executable, tmp_path / "script.py"], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("statement", "is_complete"),
    [
        ("np.load('weights.npy')", False),
        ("float(open('cost.txt').readline())", False),
        ("import os; os.environ['COST']", False),
        ("getattr(helper, str(x))", False),
        ("import yaml", False),
        ("import no_such_module", False),
        ("print(x, file=open('fits.log', 'a'))", True),
        ("import math", True),
    ],
)
def test_code_that_can_read_external_state_is_incomplete(fingerprint_source, statement, is_complete):
    assert fingerprint_source(('logger.info("fit")', statement)).is_complete == is_complete


def test_only_the_options_that_the_code_reads_count():
    def fingerprint(**values):
        options = argparse.Namespace(**values)
        return compute_fingerprint({"scorer": lambda: options.miss_cost}).digests

    assert fingerprint(miss_cost=1, cpus=1) == fingerprint(miss_cost=1, cpus=8) != fingerprint(miss_cost=2, cpus=8)


def test_random_nested_values_have_equal_digests_only_if_they_are_equal():
    def generate(random, depth):
        if depth == 0:
            return [0, 1, 1.0, True, "1", b"1", None][random.integers(7)]
        children = [generate(random, random.integers(depth)) for _ in range(random.integers(3))]
        return [children, tuple(children), dict(enumerate(children))][random.integers(3)]

    values = [generate(np.random.default_rng(seed), 3) for seed in range(400)]
    pairs = {(repr(value), compute_fingerprint({"value": [value]}).digests["value"]) for value in values}
    assert 100 < len(pairs) == len({text for text, _ in pairs}) == len({digest for _, digest in pairs}) < len(values)


def test_closures_that_differ_only_in_an_unhashable_object_have_different_digests(tmp_path):
    def make_reader(file):
        return lambda: file.read()

    for name in "ab":
        (tmp_path / name).write_text(name)
    with (tmp_path / "a").open() as first, (tmp_path / "b").open() as second:
        assert compute_digest(make_reader(first)) != compute_digest(make_reader(second))
