import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest import mock

import pytest

from benchmarks.harness import DATA
from higgs_tune.cli import main
from tests.helpers import SMALL_XGB, write_events
from tests.ray_fixture import running_ray  # noqa: F401


@pytest.fixture(scope="session")
def real_events():
    if not DATA.is_dir():
        pytest.skip("the public events are not here; set HIGGS_TUNE_EVENTS to their folder")
    return DATA


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process."""

    def run(*arguments, ok=True):
        out, err, status = io.StringIO(), io.StringIO(), 0
        with (
            mock.patch.object(sys, "argv", ["higgs-tune", *map(str, arguments)]),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as stop:
                status = stop.code
        assert (status == 0) == ok, out.getvalue() + err.getvalue()
        return SimpleNamespace(status=status, out=" ".join(out.getvalue().split()), err=err.getvalue())

    return run


@pytest.fixture(scope="session")
def events_file(tmp_path_factory):
    return write_events(tmp_path_factory.mktemp("data") / "events.parquet")


@pytest.fixture(scope="session")
def xgb_run(cli, events_file, tmp_path_factory):
    """A finished race. Tests that change it take a copy."""
    out = tmp_path_factory.mktemp("runs") / "xgb"
    cli("sweep", "xgb", "--data", events_file, "--out", out, "--engine=local", *SMALL_XGB)
    return out


@pytest.fixture(scope="session")
def wheels():
    if "HIGGS_TUNE_WHEELS" not in os.environ:
        pytest.skip("set HIGGS_TUNE_WHEELS to a folder with the dependencies' wheels, as .ci/run does")
    return os.environ["HIGGS_TUNE_WHEELS"]
