"""A run that starts its own Ray, or finds one that `ray start` began."""

import ipaddress
import os
import re
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.harness import ROOT, wait_for
from tests.helpers import SMALL_XGB, assert_same_result, finish, summary_of

OLDEST = os.environ.get("HIGGS_TUNE_OLDEST_PYTHON")


pytestmark = pytest.mark.slow


@pytest.fixture
def sweep(events_file, tmp_path):
    def start(*options, python=sys.executable, before="true", data=events_file, **environment):
        """`before` is a shell command, such as `ulimit`."""
        arguments = "sweep", "xgb", "--data", data, "--out", tmp_path / "run", *SMALL_XGB, *options
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        return subprocess.Popen(
            ["bash", "-c", f'{before} && exec "$@"', "bash", python, "-m", "higgs_tune", *arguments],
            env=inherited | {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.mark.parametrize(
    ("python", "options"),
    [(sys.executable, ["--engine=ray", "--cpus=1"]), (sys.executable, ["--dashboard"]), (OLDEST, ["--engine=ray"])],
    ids=["one cpu", "dashboard", "oldest ray"],
)
def test_it_stays_on_loopback_is_quiet_and_leaves_no_process(sweep, xgb_run, tmp_path, python, options):
    if python is None:
        pytest.skip("set HIGGS_TUNE_OLDEST_PYTHON to an interpreter with the oldest Ray, as .ci/run does")
    asked = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_address[1]}"
        run = sweep(*options, python=python, http_proxy=address, https_proxy=address)
        processes, addresses = {psutil.Process(run.pid)}, set()
        while run.poll() is None:
            with suppress(psutil.Error):
                processes |= set(psutil.Process(run.pid).children(recursive=True))
            for process in processes:
                with suppress(psutil.Error):
                    addresses |= {
                        end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end
                    }
            time.sleep(0.2)
        proxy.shutdown()

    out, err = finish(run)
    assert not asked and not err and not re.search(r"INFO|\.cc:|Trial |experiment", out)
    assert addresses and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses), (
        addresses
    )
    assert len(processes) > 4 and not psutil.wait_procs(processes, 10)[1]
    assert summary_of(tmp_path / "run")["engine"] == "ray"
    assert_same_result(tmp_path / "run", xgb_run)


@pytest.mark.skipif(OLDEST is None, reason="set HIGGS_TUNE_OLDEST_PYTHON, as .ci/run does")
def test_the_oldest_ray_is_the_one_that_the_package_allows():
    found = subprocess.check_output([OLDEST, "-c", "import ray; print(ray.__version__)"], text=True)
    assert f'"ray[tune,default]>={found.rpartition(".")[0]}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize("limit", ["ulimit -v 8000000", "ulimit -n 64"])
def test_a_limit_that_ray_would_hang_under_is_named_and_the_local_engine_works(sweep, xgb_run, tmp_path, limit):
    _, err = finish(sweep("--engine=ray", before=limit), 2, timeout=60)
    assert limit[:9] in err and err.count("\n") == 1
    finish(sweep(before=limit))
    assert_same_result(tmp_path / "run", xgb_run)


def test_a_ray_begun_by_ray_start_is_joined_and_left_running(sweep, xgb_run, events_file, tmp_path):
    data = tmp_path / os.fsdecode(b"caf\xe9.parquet")  # Ray reads the command line as UTF-8
    data.symlink_to(events_file)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        settings = {"RAY_TMPDIR": short, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "disabled"}
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "nowhere:", "HOME": str(tmp_path)}
        start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--include-dashboard=false"]
        head = psutil.Popen([*start, "--port=0"], env=os.environ | settings | quiet, stdout=subprocess.DEVNULL)
        try:
            wait_for(Path(short, "ray/ray_current_cluster").exists, 120)
            finish(sweep("--cpus=1", data=data, **settings))
            assert any(process.name() == "raylet" for process in head.children())
        finally:
            for process in [*head.children(recursive=True), head]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    assert summary_of(tmp_path / "run")["engine"] == "ray"
    assert_same_result(tmp_path / "run", xgb_run)
