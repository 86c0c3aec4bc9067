"""What the report, the terminal's result, `explore` and `--help` say, and the numbers behind them."""

import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import click
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.in_process import InProcess
from benchmarks.page import with_simulated_cells
from higgs_tune.cli import commands
from higgs_tune.report.axes import Ruler
from higgs_tune.report.chart import ChartAxis
from higgs_tune.report.drawing import WIDTH, lay_out
from higgs_tune.report.explore import explore_page
from higgs_tune.report.html import render_page
from higgs_tune.report.page import Picture, Text, TextTable
from higgs_tune.report.run_page import run_page, terminal_result
from higgs_tune.report.search_figures import Search
from higgs_tune.report.separation import rank_correlations, separation
from higgs_tune.report.terminal import Terminal
from higgs_tune.runs.folder import read_result
from higgs_tune.runs.result import COMPLETE, DIVERGED, STOPPED, CellResult, Flag, Interval, Result
from higgs_tune.scoring.metrics import METRICS, Metric
from higgs_tune.selection import flags
from higgs_tune.selection.importance import fold_model, held_out_importance
from tests.fitting import events_from
from tests.helpers import events_of, plan_of


def two_bumps(seed=0, rows=3000, **columns):
    """Only x0 and, less so, x1 know the label."""
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.2
    return events_of(random.normal(size=(rows, 4)) + np.outer(y, [1.5, 0.7, 0, 0]), y, **columns)


def words(parts):
    return " ".join(part.text for part in parts if isinstance(part, Text))


def pictures(page):
    return {part.name: part for part in page.parts if isinstance(part, Picture)}


def table_of_cells(result):
    (table,) = (part for part in run_page(result).parts if isinstance(part, TextTable) and part.filter_hint)
    return pd.DataFrame(table.rows, columns=table.header)


def cell(mean, state=COMPLETE, **params):
    return CellResult(str(params), params, [], state, [mean, mean], mean, se=1.0)


@pytest.fixture(scope="module")
def result(xgb_run):
    return read_result(xgb_run)


def test_the_verdict_comes_first_and_fits_a_screen(result, capsys):
    parts = terminal_result(result)
    assert f"finds {100 * (1 - result.cut.fnr):.3g}% of the signal" in parts[0].text
    said = words(parts)
    assert "in 1,000 rows (33.3% of the data). Lower is better" in said
    assert said.index("figure to quote") < said.index("To beat") < said.index("n_estimators=")
    Terminal().show(parts)
    assert sum(1 + len(line.rstrip()) // 80 for line in capsys.readouterr().out.splitlines()) <= 22


@pytest.mark.parametrize("kind", ["leak", "constant"])
def test_a_doubtful_run_has_no_figure_to_quote(result, kind):
    doubtful = replace(result, flags=[Flag(kind, "Beware.")])
    for shown in (words(terminal_result(doubtful)), render_page(run_page(doubtful))):
        assert "figure to quote" not in shown and "Do not publish" in shown and "Beware." in shown


def test_a_result_survives_its_files(result):
    assert result.performance.reliability and result.importance
    assert Result.from_json(result.summary(), result.details()) == result


@pytest.mark.parametrize(("metric", "column"), [("ams", "ams_weight"), ("cost", "ams_weight"), ("auc", "weight")])
def test_working_points_are_weighted_as_the_score_is(metric, column):
    weight = np.exp(-two_bumps().x[:, 0])
    events = two_bumps(**{column: weight})
    result, _, winner = InProcess(plan_of("ridge", {"degree": [1]}, metric), events).conclusion
    weighted = metric != "cost"
    weight, y, scores = weight if weighted else np.ones(3000), events.y, winner.scores[0]
    assert ("by weight" in terminal_result(result)[0].text) == weighted
    assert result.performance.auc == pytest.approx(roc_auc_score(y, scores, sample_weight=weight), abs=1e-3)
    assert len(result.performance.points) >= 4
    for point in result.performance.points:
        passing = weight * (scores > np.float32(point.cut))
        expected = [passing[y].sum() / weight[y].sum(), passing[~y].sum() / weight[~y].sum()]
        assert [point.tpr, point.fpr] == pytest.approx(expected)
        assert point.precision == pytest.approx(passing[y].sum() / passing.sum())


def test_repeats_do_not_shrink_the_errors_of_working_points():
    events = two_bumps()
    found = InProcess(plan_of("ridge", {"degree": [1]}, repeats=4), events).result.performance
    point = found.points[0]
    assert point.tpr_error == pytest.approx(np.sqrt(point.tpr * (1 - point.tpr) / events.positives), rel=0.2)
    bins = found.reliability
    assert (abs(np.subtract(bins.observed, bins.predicted)) < 4 * np.array(bins.errors)).all()


def test_importance_is_not_fooled_by_what_the_model_memorised():
    events = two_bumps()
    frame = pd.DataFrame(events.x, columns=events.features)
    frame["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(3000) * 17 % 900, "D")
    sweep = InProcess(plan_of("xgb", {"n_estimators": [20], "max_depth": [10]}), events_from(frame, events.y))
    (only,) = sweep.search().racing.cells.values()
    found = held_out_importance(*fold_model(sweep.plan, sweep.shards, only), sweep.shards, 0)
    assert len(sweep.events.features) > 5 and list(found.losses) == list(frame)
    assert found.losses["x0"] > found.losses["x1"] > 2 * found.errors["x1"]
    assert all(abs(found.losses[name]) < 3 * found.errors[name] for name in ("x2", "x3", "opened"))
    assert sweep.result.importance is None  # no page is written


def test_importance_finds_the_few_columns_that_matter_among_many():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 700)).astype(np.float32)
    events = events_of(x, x[:, 5] + x[:, 333] + x[:, 699] + random.normal(size=3000) > 0)
    sweep = InProcess(plan_of("logistic-gd", {"step": [0.5], "lambda": [0.1], "iterations": [20]}), events)
    (only,) = sweep.search().racing.cells.values()
    losses = held_out_importance(*fold_model(sweep.plan, sweep.shards, only), sweep.shards, 0).losses
    assert len(losses) <= 32 and set(sorted(losses, key=losses.get)[-3:]) == {"x5", "x333", "x699"}


@pytest.mark.parametrize(("k", "flagged"), [(1, True), (101, False)])
def test_overtraining_is_flagged_and_the_figure_still_holds(k, flagged):
    result = InProcess(plan_of("knn", {"k": [k]}, Metric("cost", 4)), two_bumps()).result
    assert ("still hold" in words(terminal_result(result))) == flagged and result.quotable


def test_the_background_fills_many_bins_of_the_overtraining_plot(result):
    counts = np.array(result.distributions["background"].test)
    assert counts.max() < 0.4 * counts.sum()


@pytest.mark.parametrize(
    ("interval", "other", "separates", "expected"),
    [
        (Interval(487, 380, 600), 700, True, "looks better than calling everything signal.*More signal rows"),
        (Interval(590, 580, 600), 5880, True, "does no better.*balance at 10"),
        (Interval(590, 580, 600), 700, False, "hardly separate.*a larger budget"),
    ],
)
def test_advice_follows_from_the_cause(interval, other, separates, expected):
    constants = {"calling everything signal": 588, "calling nothing signal": other}
    (flag,) = flags.constant_flag(interval, constants, Metric("cost", 100), "try a larger budget", separates)
    assert re.search(expected, flag.text) and ("budget" in flag.text) != separates


def test_an_edge_is_flagged_only_where_the_score_still_moves():
    cells = [cell(10, trees=100, depth=4, k=1), cell(10, trees=500, depth=4, k=1), cell(12, trees=100, depth=2, k=3)]
    (flag,) = flags.edge_flag(cells, Metric())
    assert flag.text.endswith("--set depth=4,8") and "trees" not in flag.text and "k=" not in flag.text


def test_every_cell_is_listed_with_why_it_stopped(result):
    late = replace(cell(9, STOPPED, max_depth=7), out_of_time=True)
    lost = CellResult("lost", {"max_depth": 8}, [], DIVERGED, [None])
    table = table_of_cells(replace(result, cells=[*result.cells, late, lost]))
    assert len(table) == 14 and table.outcome[0] == "winner"
    assert {"stopped: unlikely to win", "stopped: out of time", "diverged"} <= set(table.outcome)


def test_a_stopped_cell_is_set_against_the_winner_on_the_same_folds():
    sweep = InProcess(plan_of("knn", {"k": [1, 3, 51, 101]}, Metric("cost", 4), repeats=3), two_bumps())
    stopped = [each for each in sweep.result.cells if each.state == STOPPED]
    assert stopped
    for each in stopped:
        own, best = sweep.racing.board.losses([each.key, sweep.result.winner.key], each.folds).mean(axis=1)
        assert each.less(sweep.result.winner) == pytest.approx(own - best)


def test_five_thousand_cells_fit_a_small_page_that_names_what_mattered(result):
    page = run_page(with_simulated_cells(result, 5000))
    html = render_page(page)
    assert len(html.encode()) < 2e6 and html.count("<tr>") > 5000
    assert re.search(r"What mattered most: rate_0 \(\d+%\)", words(page.parts))


def test_an_outlier_does_not_flatten_a_plot():
    cells = [cell(100 + k, k=k) for k in range(12)] + [cell(1e9, k=12)]
    (picture,) = Search(cells, Metric()).by_axis()
    assert max(np.nanmax(mark.y) for mark in picture.chart.marks) < 200
    assert "worse than the axis shows" in [mark.label for mark in picture.chart.marks]


def test_every_figure_is_labelled_stamped_and_within_its_frame(result):
    data = result.setup.data
    simulated = replace(result.setup, data=replace(data, origin=replace(data.origin, simulated=True)))
    for shown, stamp in ((result, "events.parquet"), (replace(result, setup=simulated), "SIMULATED")):
        page = run_page(shown)
        figures = re.findall(r"<svg.*?</svg>", render_page(page), re.DOTALL)
        assert len(figures) == len(pictures(page)) >= 13
        for picture, svg in zip(pictures(page).values(), figures, strict=True):
            text = " ".join(ElementTree.fromstring(svg).itertext())
            assert stamp in text and picture.chart.x.title in text and picture.chart.y.title in text
            drawing = lay_out(picture.chart, picture.title, page.stamp)
            assert all(0 <= label.x <= WIDTH and 0 <= label.y <= drawing.height for label in drawing.labels)


@pytest.mark.parametrize("scale", ["linear", "log", "logit"])
def test_ticks_stand_where_they_say(scale):
    random = np.random.default_rng(0)
    for _ in range(100):
        low = 10 ** random.uniform(-6, -0.31)
        ruler = Ruler.around(
            ChartAxis("x", scale), np.array([low, min(0.999, low * (1 + 10 ** random.uniform(-3, 5)))])
        )
        shares, labels = zip(*ruler.ticks(), strict=True)
        assert 2 <= len(labels) <= 9
        assert ruler.share([float(label) for label in labels]) == pytest.approx(shares, abs=1e-3)


def test_a_report_loads_neither_scikit_learn_nor_matplotlib(xgb_run):
    code = f"""
import sys, pathlib
from higgs_tune.report import html, run_page
from higgs_tune.runs.folder import read_result
assert "PED-ANOVA" in html.render_page(run_page.run_page(read_result(pathlib.Path({str(xgb_run)!r}))))
assert not {{"sklearn", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_separation_sees_shapes_gaps_and_levels_but_not_noise():
    random = np.random.default_rng(0)
    y, noise, weight = np.arange(4000) < 400, random.normal(size=4000), np.ones(4000)
    assert separation(noise, y, weight, False).strength < 0.02
    assert separation(random.integers(200, size=4000).astype(float), y, weight, True).strength < 0.03
    assert separation(np.where(y, np.nan, noise), y, weight, False).strength == pytest.approx(1)
    wider = separation(noise * np.where(y, 4, 1), y, weight, False)
    assert wider.strength > 0.25 and wider.auc == pytest.approx(roc_auc_score(y, noise * np.where(y, 4, 1)))
    # Half the signal lies where the background never does, and the rest looks like it.
    assert separation((np.arange(4000) < 200).astype(float), y, weight, False).strength == pytest.approx(1 / 3, 0.02)


def test_correlations_are_spearman_s():
    x = np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=1).round(1)
    assert rank_correlations(x) == pytest.approx(pd.DataFrame(x).corr("spearman").to_numpy())
    x[::4, 1] = np.nan
    assert rank_correlations(x) == pytest.approx(pd.DataFrame(x).corr("spearman").to_numpy(), abs=0.01)


def test_explore_ranks_features_and_gives_missing_shares_by_class():
    events = two_bumps()
    frame = pd.DataFrame(events.x, columns=events.features).iloc[:, ::-1].assign(town=["a", "b", "c"] * 1000, flat=1.0)
    frame.loc[np.flatnonzero(~events.y)[::20], "x1"] = np.nan
    page, shown = explore_page(events_from(frame, events.y))
    (table,) = (part for part in shown if isinstance(part, TextTable))
    assert [row[0] for row in table.rows[:2]] == ["x0", "x1"]
    assert table.rows[1][3] == "0%" and table.rows[1][4].startswith("5")
    assert {"separation", "correlations-signal", "density-6", "boxes-log"} <= set(pictures(page))
    assert not re.search(r"\bnan\b", render_page(page))


def test_help_describes_every_option_and_metric(cli):
    for command in map(
        commands.commands.get, ["sweep", "auto", "reproduce", "report", "compare", "explore", "evaluate"]
    ):
        for option in (each for each in command.params if isinstance(each, click.Option)):
            assert (option.help or "").split("[default")[0].strip(), (command.name, option.name)
    described = cli("sweep", "--help").out.partition("Metrics, where")[2].split()
    assert set(METRICS) <= set(described)
