"""A run continues only from stored scores that its present code, values and libraries would give again."""

# ruff: noqa: F811

import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from higgs_tune import InputError, Range, SweepCV, SweepError, load_model
from tests.helpers import files_of, fits_stored, summary_of
from tests.user_code import import_user_module  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::higgs_tune.SweepWarning")
RANDOM = np.random.default_rng(0)
Y = np.arange(240) % 3 == 0
X = RANDOM.normal(size=(240, 3)) + np.outer(Y, [1, 0.5, 0])
READS_FILE = ("SIGN * (train", "np.loadtxt(SIGN_PATH) * (train")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def search(run, monkeypatch):
    """A small SweepCV into `run`. Rendering the report would take most of its time."""
    monkeypatch.setattr("higgs_tune.commands.sweep.write_page", lambda path, page: path.write_text(""))

    def fit(estimator, grid=None, **options):
        return SweepCV(estimator, grid, **{"cv": 2, "n_jobs": 1, "out": run, "engine": "local"} | options).fit(X, Y)

    return fit


@pytest.fixture
def checked_splits(monkeypatch):
    """The split of each fold that is fitted only to check the store."""
    from higgs_tune.commands import fold_check

    splits = []
    matches_store = fold_check._matches_store

    def record(result, store):
        splits.append(result.split)
        return matches_store(result, store)

    monkeypatch.setattr(fold_check, "_matches_store", record)
    return splits


def edit_run_file(run, edit):
    content = json.loads((run / "run.json").read_text())
    edit(content)
    (run / "run.json").write_text(json.dumps(content))


def test_an_edited_family_is_refused_by_name_until_its_folds_are_deleted(import_user_module, search, run):
    assert search(import_user_module().Linear()).best_score_ > 0.7
    files = files_of(run)
    with pytest.raises(InputError, match=r"holds a run with other code of Linear\.fit; .* delete .*evidence\.sqlite"):
        search(import_user_module(("SIGN * (train", "-SIGN * (train")).Linear())
    edited = import_user_module(("SIGN = 1", "SIGN = -1")).Linear()
    with pytest.raises(InputError, match=r"other global SIGN \(was 1, now -1\);"):
        search(edited)
    assert files_of(run) == files

    (run / "evidence.sqlite").unlink()
    assert search(edited).best_score_ < 0.3
    assert [path.name for path in run.glob("*.sqlite")] == ["evidence.sqlite"]


def test_a_longer_grid_and_comments_continue_without_a_check(import_user_module, search, run, checked_splits):
    search(import_user_module().Linear())
    fit_count = fits_stored(run)
    search(import_user_module(('{"scale": [1]}', '{"scale": [1, 2]}'), ("SIGN = 1", "# Flips it.\nSIGN = 1")).Linear())
    assert fit_count < fits_stored(run) <= 2 * fit_count and not checked_splits


def test_a_family_whose_first_fit_failed_can_be_fixed(import_user_module, search):
    with pytest.raises(SweepError, match="ZeroDivisionError"):
        search(import_user_module(("SIGN * (train", "1 / 0 * (train")).Linear())
    assert search(import_user_module().Linear()).best_score_ > 0.7


@pytest.mark.parametrize("grid", [{"scale": [1]}, {"scale": Range(1, 2)}])
def test_a_changed_file_is_detected_by_a_check(import_user_module, search, run, tmp_path, checked_splits, grid):
    family = import_user_module(READS_FILE).Linear()
    options = {"trials": 1} if isinstance(grid["scale"], Range) else {}
    (tmp_path / "sign.txt").write_text("1")
    score = search(family, grid, **options).best_score_
    work = summary_of(run)["work"]
    assert search(family, grid, **options).best_score_ == score > 0.7
    assert summary_of(run)["work"] == work and len(checked_splits) == 1

    (tmp_path / "sign.txt").write_text("-1")
    assert search(family, grid, **options).best_score_ == pytest.approx(1 - score)


def test_the_published_result_keeps_its_own_folds_while_they_are_refitted(
    import_user_module, search, run, tmp_path, cli, monkeypatch
):
    family = import_user_module(READS_FILE).Linear()
    (tmp_path / "sign.txt").write_text("1")
    search(family)
    comparison = cli("compare", run, run).out
    (tmp_path / "sign.txt").write_text("-1")
    monkeypatch.setattr("higgs_tune.commands.sweep.write_page", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        search(family)
    assert cli("compare", run, run).out == comparison


def test_a_global_that_the_fits_modify_does_not_block_resuming(import_user_module, search, run):
    module = import_user_module(('        return {"w"', '        FIT_LOG.append(1)\n        return {"w"'))
    search(module.Linear())
    work = summary_of(run)["work"]
    search(module.Linear())
    assert summary_of(run)["work"] == work


def test_an_edited_scorer_transformer_or_parameter_is_refused_by_name(import_user_module, search, run):
    def search_pipeline(module, **parameters):
        scorer = make_scorer(module.compute_cost, greater_is_better=False)
        pipeline = make_pipeline(module.Shift(), LogisticRegression(**parameters))
        return search(pipeline, {"logisticregression__alpha": [1]}, scoring=scorer)

    search_pipeline(import_user_module())
    work = summary_of(run)["work"]
    search_pipeline(import_user_module())
    assert summary_of(run)["work"] == work
    for replacement, label in [
        (("MISS_COST = 2", "MISS_COST = 50"), r"global MISS_COST \(was 2, now 50\)"),
        (("~y_true & y_pred", "y_pred"), "code of compute_cost"),
        (("x * SIGN", "x * x * SIGN"), r"code of Shift\.transform"),
        (("offset = 5", "offset = 6"), r"attribute Shift\.offset \(was 5, now 6\)"),
    ]:
        with pytest.raises(InputError, match=f"holds a run with other {label};"):
            search_pipeline(import_user_module(replacement))
    with pytest.raises(InputError, match="holds a run with other parameter steps;"):
        search_pipeline(import_user_module(), fit_intercept=False)


def test_an_edited_function_in_the_grid_is_a_new_cell(import_user_module, search):
    pipeline = make_pipeline(FunctionTransformer(), LogisticRegression())
    for columns in ("[2]", "[0, 1]"):
        grid = {"functiontransformer__func": [import_user_module(("[2]", columns)).select_columns]}
        expected = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2).fit(X, Y).best_score_
        assert search(pipeline, grid, scoring="roc_auc").best_score_ == pytest.approx(expected)


def test_an_unseeded_estimator_continues_even_if_the_caller_has_fitted_it(search, run):
    forest = RandomForestClassifier(2)
    score = search(forest, {"max_depth": [2]}).best_score_
    assert search(forest.fit(X, Y), {"max_depth": [2]}).best_score_ == score


def test_another_version_of_the_fitting_library_is_refused_and_of_numpy_checked(
    search, run, monkeypatch, checked_splits
):
    import xgboost

    grid = {"n_estimators": [2], "max_depth": [2], "gamma": [0], "colsample_bytree": [1]}
    search("xgb", grid)
    work = summary_of(run)["work"]
    edit_run_file(run, lambda content: content["identity"]["provenance"]["environment"].update(numpy="1.0"))
    search("xgb", grid)
    assert summary_of(run)["work"] == work and len(checked_splits) == 1

    message = rf"other xgboost version \(was {xgboost.__version__}, now 9\.0\);"
    monkeypatch.setattr(xgboost, "__version__", "9.0")
    with pytest.raises(InputError, match=message):
        search("xgb", grid)


def test_an_estimator_s_run_of_format_2_is_checked(import_user_module, search, run):
    def search_edited(*replacements):
        scorer = make_scorer(import_user_module(*replacements).compute_cost, greater_is_better=False)
        return search(LogisticRegression(), {"alpha": [1]}, scoring=scorer).best_score_

    def downgrade(content):
        del content["identity"]["provenance"]
        content["identity"]["family"] = "LogisticRegression 0123456789abcdef"
        content["format_version"] = 2

    score = search_edited()
    work = summary_of(run)["work"]
    edit_run_file(run, downgrade)
    assert search_edited() == score and summary_of(run)["work"] == work
    edit_run_file(run, downgrade)
    assert search_edited(("MISS_COST = 2", "MISS_COST = 50")) < 10 * score


def test_a_saved_model_refuses_an_edited_predictor_but_not_an_edited_fit(import_user_module, search, run):
    expected = search(import_user_module().Linear()).predict(X)
    refactored = import_user_module(("SIGN = 1", "SIGN = -1"), ("0.5 + 0.5 * np", "1 / 2 + 0.5 * np")).Linear()
    assert np.array_equal(load_model(run, refactored).predict(X), expected)
    for replacement in [("0.5 + 0.5", "0.5 - 0.5"), ('state["w"]', 'state["weights"]')]:
        with pytest.raises(InputError, match=r"Linear\.predictor does not give the scores"):
            load_model(run, import_user_module(replacement).Linear())
