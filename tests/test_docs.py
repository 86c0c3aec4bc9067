"""The manual's `sh` and `python` blocks, run from an installed package outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import uproot

from benchmarks.harness import ROOT
from tests.helpers import summary_of, write_events, write_ntuples

PAGES = [
    "data",
    "sweeps",
    "results",
    "run-folder",
    "report",
    "auto",
    "families",
    "python",
    "new-family",
    "export",
    "physics",
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)


@pytest.fixture
def run(wheels, tmp_path):
    """Runs a command outside the checkout, in a new environment with the manual's two files."""
    environment = os.environ | {
        "PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": wheels,
    }

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"

    run(sys.executable, "-m", "venv", "venv")
    write_events(tmp_path / "events.csv")
    write_events(tmp_path / "new.csv", seed=1)
    return run


def follow(page, run, folder):
    for script in blocks(page, "sh"):
        run("bash", "-ec", script)
    if code := blocks(page, "python"):
        (folder / "example.py").write_text("\n".join(code))
        run("python", "example.py")


@pytest.mark.slow
def test_the_readme_runs_from_a_git_url(run, real_events, tmp_path):
    run("git", "init", "--quiet", "source")
    git = "git", "--git-dir=source/.git", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test"
    run(*git, "add", "--all")
    run(*git, "commit", "--quiet", "--message=the checkout as it is")
    run("pip", "install", "--quiet", f"git+{(tmp_path / 'source').as_uri()}")
    shutil.copy(real_events / "atlas_cern.csv", tmp_path / "training.csv")
    shutil.copy(real_events / "atlas_kaggle_test_200.csv", tmp_path / "test.csv")
    follow("../README", run, tmp_path)
    assert summary_of(tmp_path / "runs/atlas")["corrected"]["mean"] > 2
    assert len((tmp_path / "submission.csv").read_text().splitlines()) == 201


@pytest.mark.slow
def test_the_manual_runs_from_a_wheel(run, tmp_path):
    run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", ROOT)
    (wheel,) = (tmp_path / "dist").glob("higgs_tune-*.whl")
    run("pip", "install", "--quiet", f"{wheel}[root,onnx]", "onnxruntime", "pandas")
    write_ntuples(tmp_path)
    for page in PAGES:
        follow(page, run, tmp_path)
    assert summary_of(tmp_path / "runs/centroids-simulated")["corrected"]["low"] > 0.6
    assert (tmp_path / "submission.csv").read_text().startswith("EventId,RankOrder,Class\n")
    assert uproot.open(tmp_path / "scores.root")["scores"].num_entries == 6000 and (tmp_path / "analysis.onnx").exists()


def test_a_new_family_takes_under_sixty_lines():
    (code,) = blocks("new-family", "python")
    assert len(code.splitlines()) < 60


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_lead_to_files_and_headings():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {name}#{anchor}"


def test_only_the_tune_engine_imports_ray():
    importing = re.compile(r"^\s*(import|from) ray\b", re.MULTILINE)
    folders = {path.parent for path in ROOT.glob("higgs_tune/**/*.py") if importing.search(path.read_text())}
    assert folders == {ROOT / "higgs_tune/engines/tune"}


def test_imports_run_one_way():
    order = [
        "provenance",
        "data",
        "models",
        "scoring",
        "runs",
        "search",
        "engines",
        "selection",
        "estimators",
        "export",
        "report",
        "commands",
        "api",
        "cli",
    ]
    for at, folder in enumerate(order):
        source = "".join(path.read_text() for path in ROOT.glob(f"higgs_tune/{folder}/**/*.py"))
        assert source and not set(re.findall(r"(?:from|import) higgs_tune\.(\w+)", source)) & set(order[at + 1 :])
