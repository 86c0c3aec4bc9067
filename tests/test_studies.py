import re

import pytest

pytestmark = pytest.mark.slow
LOCAL = "--engine=local"  # several times faster than Ray on these small fits; test_cluster.py runs a study on Ray


def test_epfl_sets_our_figures_beside_the_paper_s(cli, real_events, tmp_path):
    shown = cli("reproduce", "epfl", "--data", real_events / "atlas_cern.csv", "--out", tmp_path, LOCAL).out
    accuracy = re.search(r"ridge degree=3 lambda=2e-06 0.78, 0.647 (0\.\d+)", shown)[1]
    assert float(accuracy) == pytest.approx(0.784, abs=0.006)
    assert (tmp_path / "report.html").read_text().count("<figure") == 5 == len(list(tmp_path.glob("*/summary.json")))


def test_zhang_shows_what_copies_across_folds_do(cli, real_events, tmp_path):
    shown = cli(
        "reproduce", "zhang", "--data", real_events / "higgs_rare.parquet", "--rows=8000", "--out", tmp_path, LOCAL
    ).out
    across, together = re.search(r"knn 0.518%, 45.0% \S+ (\S+)% \S+ (\S+)%", shown).groups()
    assert "Demonstration, not a result" in shown and float(across) < 60 and float(together) > 90
