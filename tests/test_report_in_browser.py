"""The report in Chromium: its table, a phone, dark mode and paper."""

import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks.page import with_simulated_cells
from higgs_tune.report.html import write_page
from higgs_tune.report.run_page import run_page
from higgs_tune.runs.folder import read_result
from tests.test_browser import browser  # noqa: F401

pytestmark = pytest.mark.slow
HOSTILE = "</script><img/src=x>"


@pytest.fixture(scope="module")
def report(xgb_run, tmp_path_factory):
    result = with_simulated_cells(read_result(xgb_run), 200)
    cells = [replace(cell, params=cell.params | {"growth": HOSTILE}) for cell in result.cells[:1]]
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_page(path, run_page(replace(result, cells=cells + result.cells[1:])))
    return path


@pytest.fixture
def page(browser, report):  # noqa: F811
    page, asked, errors = browser.new_page(), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(report.as_uri())
    yield page
    assert [url for url in asked if not url.startswith(("data:", "blob:"))] == [report.as_uri()] and not errors
    page.close()


def column(page, name):
    at = page.locator(".sortable th").all_text_contents().index(name) + 1
    return page.locator(f".sortable tbody tr:not([hidden]) td:nth-child({at})").all_text_contents()


def test_the_table_sorts_by_number_in_both_directions(page):
    assert column(page, "outcome")[0] == "winner"
    for expected in (range(0, 2000, 10), range(1990, -1, -10)):
        page.get_by_role("button", name="n_estimators").click()
        assert column(page, "n_estimators") == list(map(str, expected))
    page.get_by_role("button", name="rank").click()
    assert column(page, "rank")[:6] == ["1", "2", "3", "4", "5", "–"]


def test_the_table_filters_by_text_and_by_comparison(page):
    rows = zip(*(column(page, name) for name in ("n_estimators", "growth", "rank")), strict=True)
    expected = [trees for trees, growth, rank in rows if int(trees) < 900 and growth == "deep" and rank == "–"]
    page.fill("input", "stopped n_estimators < 900 growth=deep")
    assert column(page, "n_estimators") == expected and len(expected) > 10
    assert page.inner_text("output") == f"{len(expected)} of 200 rows"
    page.fill("input", "")
    assert len(column(page, "rank")) == 200


def test_a_user_s_text_stays_text(page):
    assert column(page, "growth")[0] == HOSTILE
    assert page.locator("script").count() == 1 and not page.locator("img").count()


def test_a_figure_is_saved_with_its_data_s_name(page):
    with page.expect_download() as download:
        page.click("#roc a")
    assert download.value.suggested_filename == "roc.svg"
    drawing = ElementTree.parse(download.value.path()).getroot()
    assert drawing.tag == "{http://www.w3.org/2000/svg}svg" and "events.parquet" in drawing.itertext()


@pytest.mark.parametrize("width", [320, 375])
def test_nothing_leaves_a_phone_s_screen(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.wait_for_selector(".sortable .stacked")
    edges = "Math.max(...[...document.querySelectorAll('svg, td, p')].map(each => each.getBoundingClientRect().right))"
    assert page.evaluate(edges) <= width and page.evaluate("document.documentElement.scrollWidth") <= width


def test_figures_follow_dark_mode(page):
    ink = "getComputedStyle(document.querySelector('svg text')).fill"
    assert page.evaluate(ink) == "rgb(28, 28, 28)"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(ink) == "rgb(232, 232, 232)"


def test_paper_keeps_every_column_and_each_caption_with_its_figure(page, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.run(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], capture_output=True, text=True).stdout
    assert all(last in text for last in column(page, "FNR")[:60]) and "The page has all 200" in text
    sheets = [" ".join(sheet.split()) for sheet in text.split("\f")]
    for figure in page.locator("figure").all():
        title = figure.locator("svg").get_attribute("aria-label")
        ending = figure.locator("figcaption").text_content().removesuffix(" Save as SVG")[-15:]
        assert any(title in sheet and ending in sheet for sheet in sheets), title
