"""The report and both dashboards in Chromium."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests

from benchmarks.harness import wait_for
from tests.helpers import fits_stored, spawn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )


def test_ray_s_dashboard_shows_trials_by_name_and_exports_our_metrics(browser, tmp_path):
    home = os.environ | {"HOME": str(tmp_path), "PYTHONUNBUFFERED": "1"}
    run = spawn(
        "sweep",
        "xgb",
        "--scheduler=none",
        "--rows=8000",
        "--cpus=1",
        "--dashboard",
        "--out",
        tmp_path / "run",
        env=home,
    )
    try:
        address = next(found[0] for line in run.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
        wait_for(lambda: fits_stored(tmp_path / "run"))
        token = (tmp_path / ".ray/auth_token").read_text().strip()
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(90_000)
        page.goto(f"{address}/#/jobs/01000000")
        page.locator("input[type=password]").fill(token)
        page.get_by_role("button", name="Submit").click()
        page.get_by_text("Task Table").click()
        page.get_by_text(re.compile(r"xgb max_depth=\d+ gamma=")).first.wait_for()
        page.screenshot(path=tmp_path / "dashboard.png", full_page=True)

        headers = {"Authorization": f"Bearer {token}"}
        targets = requests.get(f"{address}/api/prometheus/sd", headers=headers).json()[0]["targets"]

        def exported():
            text = "".join(requests.get(f"http://{target}/metrics", headers=headers).text for target in targets[:1])
            values = dict(re.findall(r"^ray_higgs_tune_(\w+)\{.*\} (\S+)", text, re.MULTILINE))
            return values if len(values) == 3 else None

        values = wait_for(exported, every=1)
        assert (
            float(values["cells_alive"]) == 180 and float(values["folds_done"]) > 0 and float(values["best_score"]) > 0
        )
    finally:
        started = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        run.wait()
    assert not psutil.wait_procs(started, 15)[1]


def test_optuna_dashboard_opens_the_study(browser, xgb_run):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    program = Path(sys.executable).with_name("optuna-dashboard")
    server = subprocess.Popen([program, xgb_run / "optuna.journal", "--port", str(port), "--quiet"])

    def answer():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/api/studies/0").json()

    try:
        assert len(wait_for(answer, every=0.5)["trials"]) == 12
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}/dashboard", wait_until="domcontentloaded")
        page.get_by_text("higgs-tune").first.wait_for()
    finally:
        server.kill()
        server.wait()
