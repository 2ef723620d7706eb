"""The report in a browser."""

import os
import re
import shutil
import subprocess
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect
from support import TUNED, Book, needs_browser, target

from shap_assets.onboarding.demo import generate
from shap_assets.present.report import pages

pytestmark = needs_browser

LONG = "occupancy_of_the_insured_building_as_classified_by_the_broker_at_inception"
ODD = "state=A%2C B+C & <script>"
ROWS = """table => {
  const heads = [...table.tHead.rows[0].cells].map(cell => cell.matches('.strip') ? 'chart' : cell.textContent);
  return [...table.tBodies[0].rows].map(row =>
    Object.fromEntries([...row.cells].map((cell, at) => [heads[at], cell.textContent])));
}"""
COLLISIONS = """() => [...document.querySelectorAll('.ruler, .plot > svg')].flatMap(axis => {
  const boxes = [...axis.querySelectorAll('span, text')]
    .map(node => [node.textContent, node.getBoundingClientRect()]).filter(([, box]) => box.width);
  return boxes.flatMap(([text, a], at) => boxes.slice(0, at)
    .filter(([, b]) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
    .map(([other]) => [text, other]));
})"""


def written(book, *words):
    path = book.folder / f"page-{len(list(book.folder.glob('*.html')))}.html"
    assert book.cli("report", "--out", path, *words) == 0
    return path.as_uri()


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    """A book with periods, rates in force, long labels and 300 categories."""
    frame, rng = generate(9000, seed=2), np.random.default_rng(2)
    code = np.minimum(rng.geometric(1 / 110, len(frame)), 300)
    frame[LONG] = [f"Habitational with commercial use of the ground floor, class {number}" for number in code]
    frame["state"] = frame.state.replace({"FL": "A, B+C & <script>"})
    frame["in_force"] = frame.premium
    frame["premium"] *= np.exp(rng.normal(0, 0.6, 301))[code]
    book = Book(
        tmp_path_factory.mktemp("prices"),
        frame,
        data={"period": "year"},
        features={"categorical": ["state", "construction", LONG]},
        model=TUNED,
        relativities={"refits": 8},
        tariff={"current_premium": "in_force"},
        peer_groups={"by": ["state"], "named": {"tiny": "units > 800", "old": "year_built < 1980"}},
    )
    book.publish()
    book.report = written(book)
    return book


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    frame = generate(5000, seed=1)
    book = Book(
        tmp_path_factory.mktemp("claims"),
        frame.assign(flats=frame.units),
        target=target("pure_premium", claims="claims", cap=100_000) | {"kind": "risk_premium"},
        features={"numeric": ["units", "flats"]},
        model=TUNED,
        relativities={"refits": 8},
    )
    book.publish()
    book.report = written(book)
    return book


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A page with no network, on which any error fails the test."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True), []
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    yield page
    page.close()
    assert problems == []


def visit(page, address, key="all"):
    page.goto(f"{address}#group={quote(key, safe='')}")
    expect(page.locator("body")).to_have_attribute("data-drawn", key, timeout=30_000)


def open_everything(page):
    for _ in range(3):
        page.evaluate("document.querySelectorAll('details:not([open]) > summary').forEach(node => node.click())")


def column(page, where, heading, nth=0):
    return [row[heading] for row in page.locator(f"{where} table").nth(nth).evaluate(ROWS)]


def texts(values, spec, blank="–"):
    return [blank if np.isnan(value) else format(value, spec).replace("-", "−") for value in values]


def numbers(cells):
    return [float(re.sub("[,%]", "", cell).replace("−", "-")) for cell in cells]


def test_the_address_holds_the_group(prices, page):
    def shows(key):
        expect(page.locator("body")).to_have_attribute("data-drawn", key, timeout=30_000)
        size = prices.value("SELECT n_policies FROM peer_groups WHERE peer_group = ?", key)
        assert page.input_value("#group") == key and page.text_content("#tiles strong") == f"{size:,}"

    page.goto(prices.report)
    shows("all")
    page.select_option("#group", "state=TX")
    assert page.url.endswith("#group=state%3DTX")
    page.reload()
    shows("state=TX")
    page.select_option("#group", ODD)
    page.click("nav >> text=Tariff")
    page.reload()
    shows(ODD)
    assert 0 <= page.locator("#tariff").bounding_box()["y"] < 150
    page.goto("about:blank")
    for key in (ODD, ODD, "state=TX", "all"):
        page.go_back()
        shows(key)
    visit(page, prices.report, ODD)  # as Dagster links to it
    shows(ODD)
    assert page.text_content("#summary h2") == "state: A, B+C & <script>"

    for key, reason in (("tiny", "suppressed"), ("state=ZZ", "no such peer group")):
        visit(page, prices.report, key)
        assert reason in page.text_content("#findings") and page.is_hidden("#results") and page.is_hidden("#tiles")


@pytest.mark.parametrize("key", ["all", ODD])
def test_the_tables_equal_sql(prices, page, key):
    def stored(table, order, condition="true"):
        return prices.query(f"FROM {table} WHERE peer_group = ? AND {condition} ORDER BY {order}", key)

    visit(page, prices.report, key)
    open_everything(page)
    importance = stored("importance", "rank_within")
    assert column(page, "#importance", "Feature") == list(importance.feature)
    assert column(page, "#importance", "Share") == texts(importance.importance_within, ".1%")
    assert column(page, "#benchmarks", "Actual") == texts(stored("benchmarks", "period").actual, ".3%")
    for heading, name in (("Mix", "mix_pct"), ("Rate", "rate_pct"), ("Total", "total_pct")):
        assert numbers(column(page, "#mix", heading)) == pytest.approx(
            list(stored("rate_changes", "period")[name]), abs=0.051
        )
    moved = stored("movements", "feature", "period = 2026")
    drawn = dict(
        zip(column(page, "#movements", "Feature", 1), numbers(column(page, "#movements", "2026", 1)), strict=True)
    )
    assert drawn == pytest.approx(dict(zip(moved.feature, moved.impact_pct, strict=True)), abs=0.051)
    assert numbers(column(page, "#dislocation", "Policies")) == list(stored("dislocation", "band_order").n_policies)

    levels, where = stored("relativities", "level_order", f"feature = '{LONG}'"), f"[data-feature={LONG}] details"
    assert len(levels) > 200 and levels.suppressed.any()
    assert [name.removesuffix("base") for name in column(page, where, "Level")] == list(levels.level)
    assert column(page, where, "Relativity") == texts(levels.relativity, ".3f")
    assert column(page, where, "Model") == texts(levels.predicted, ".3%")
    assert [cell == "too few to show" for cell in column(page, where, "chart")] == list(levels.suppressed)
    top = stored("relativities", "level_order", f"feature = '{importance.feature[0]}'").relativity
    (times,) = re.findall(r"at ([\d.]+) times", page.text_content("#findings"))
    assert float(times) == pytest.approx(top.max() / top.min(), rel=0.005)

    tariff = prices.query("FROM tariff WHERE factor = 'state' ORDER BY level_order")
    assert column(page, "[data-table=state]", "Relativity") == texts(tariff.relativity, ".3f")
    assert column(page, "#double-lift", "In force") == texts(prices.query("FROM double_lift ORDER BY 1").current, ".3f")
    assert ("tariff is nearer to actual" in page.text_content("#findings")) == (key == "all")
    assert column(page, "#lift", "Actual") == texts(prices.query("FROM lift ORDER BY 1").actual, ".3%")
    gini = prices.query("FROM period_metrics WHERE split = 'holdout' AND metric = 'gini' ORDER BY period").value
    assert column(page, "#metrics", "Gini")[2:] == texts(gini, ".3f")


def test_the_marks_are_where_their_axes_say(prices, page):
    def read_off(marks, ticks, labels):
        return np.exp(np.polyval(np.polyfit(ticks, np.log(numbers(labels)), 1), marks))

    def attribute(nodes, name):
        return numbers(nodes.evaluate_all(f"nodes => nodes.map(node => node.getAttribute('{name}'))"))

    visit(page, prices.report, "old")
    query = "FROM {} WHERE peer_group = 'old' AND feature = ? AND NOT suppressed ORDER BY level_order"
    curve, plot = prices.query(query.format("curves"), "units"), page.locator("[data-feature=units] .plot").first
    axis = attribute(plot.locator("text.value"), "y"), plot.locator("text.value").all_text_contents()
    assert len(curve) > 20
    assert read_off(attribute(plot.locator("circle"), "cy"), *axis) == pytest.approx(list(curve.relativity), abs=0.002)
    ribbon = [float(y) for y in re.findall(r",([-\d.]+)", plot.locator("svg svg").inner_html())]
    assert min(ribbon) >= 0 and max(ribbon) <= 170
    assert read_off([max(ribbon), min(ribbon)], *axis) == pytest.approx(
        [curve.ci_low.min(), curve.ci_high.max()], abs=0.002
    )

    levels, table = prices.query(query.format("relativities"), "state"), page.locator("[data-feature=state]")
    labels = table.locator(".ruler span")
    axis = numbers(labels.evaluate_all("nodes => nodes.map(node => node.style.left)")), labels.all_text_contents()
    for marks, name, figure in (("circle", "cx", "relativity"), (".interval", "x2", "ci_high")):
        assert read_off(attribute(table.locator(marks), name), *axis) == pytest.approx(list(levels[figure]), abs=0.002)


def test_a_group_that_disagrees_with_the_model_is_told_so(tmp_path, page):
    frame = generate(3000, seed=3)
    frame["premium"] *= np.where((frame.state == "FL") & ~frame.wind_cover, 0.5, 1)
    book = Book(tmp_path, frame, model=TUNED, relativities={"refits": 8})
    book.set(features={"categorical": ["construction"]}, peer_groups={"by": ["state"]})  # the model lacks the state
    book.publish()
    report, wind = written(book), page.locator("[data-feature=wind_cover]")
    visit(page, report, "state=FL")
    expect(wind).to_contain_text("For “no”, the relativity lies at the end of its interval")
    visit(page, report)
    expect(wind).not_to_contain_text("lies at the end")


def test_a_rate_review_of_claims(claims, page):
    visit(page, claims.report)
    levels = claims.query("FROM relativities WHERE peer_group = 'all' AND feature = 'state' ORDER BY level_order")
    for heading, name in (("Frequency", "frequency_relativity"), ("Severity", "severity_relativity")):
        assert column(page, "[data-feature=state]", heading) == texts(levels[name], ".3f")
    assert numbers(column(page, "[data-feature=state]", "Exposure")) == pytest.approx(list(levels.weight), abs=0.55)
    source, *items = numbers(column(page, "#reconciliation", "Amount"))
    assert source == pytest.approx(sum(items)) == pytest.approx(claims.frame.claim_amount.sum())
    assert f"{claims.value('SELECT loading FROM release'):.3f}" in page.text_content("#reconciliation")
    assert "twins" in page.text_content("#warnings")
    assert page.is_hidden("#impact") and page.is_hidden("#periods")


@pytest.mark.parametrize("name", ["prices", "claims"])
def test_nothing_overlaps_or_needs_the_manual(request, page, name):
    book = request.getfixturevalue(name)
    for address in (book.report, written(book, "--group", "units > 50"), written(book, "--policy", "P-1042")):
        page.goto(address)
        page.wait_for_selector("body[data-drawn]")
        open_everything(page)
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.evaluate(COLLISIONS) == []
        assert (
            page.evaluate(
                "[...document.querySelectorAll('.scroll')].filter(box => box.scrollWidth > box.clientWidth).length"
            )
            == 0
        )
        assert not re.findall(
            r"-inf|\d\]|%[0-9A-F]{2}|\de[-+]\d|\.\d{7}|NaN|undefined|null|= '|\[object", page.inner_text("body")
        )


@pytest.mark.skipif(not shutil.which("pdftotext") and "CI" not in os.environ, reason="needs poppler-utils")
def test_printing_at_once(prices, page):
    page.goto(f"{prices.report}#group=state%3DTX", wait_until="domcontentloaded")
    page.pdf(path=prices.folder / "printed.pdf", format="A4")
    sheets = subprocess.check_output(["pdftotext", prices.folder / "printed.pdf", "-"], text=True).split("\f")[:-1]
    assert len(sheets) > 3 and all("state: TX" in sheet for sheet in sheets)
    levels = prices.query("FROM relativities WHERE peer_group = 'state=TX' AND feature IN ('units', 'construction')")
    printed = " ".join(sheets)
    assert all(text in printed for text in texts(levels.relativity.dropna(), ".3f"))
    assert "units, in bands of unequal width" in printed and "Tenths of the holdout" in printed

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 900})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") == 703 and page.evaluate(COLLISIONS) == []


@pytest.mark.parametrize("side", ["state=TX", "state = 'TX'"])
def test_a_groups_hand_out_has_its_figures_in_the_report(prices, page, side):
    def figures():
        places = [("#importance", "Share"), ("#benchmarks", "Median"), ("[data-feature=units]", "Relativity")]
        return [column(page, *place) for place in places]

    visit(page, prices.report, "state=TX")
    expected = figures()
    page.goto(written(prices, "--group", side))
    assert figures() == expected and "TX" in page.text_content("#summary h2")


def test_a_policys_hand_out(prices, page):
    page.goto(written(prices, "--policy", "P-1042", "--peers", "old"))
    peers = prices.query("FROM predictions JOIN peer_group_members USING (policy_id) WHERE peer_group = 'old'")
    own = prices.query("FROM predictions WHERE policy_id = 'P-1042'").iloc[0]
    rates = dict(zip(column(page, "#waterfall", ""), column(page, "#waterfall", "Rate on line"), strict=True))
    expected = [np.exp(peers.log_predicted.mean()), own.predicted, own.actual]
    assert [rates[name] for name in ("Typical peer", "Model", "Actual")] == texts(expected, ".3%")
    rank = re.findall(r"(\d+)\w\w percentile", page.text_content("#tiles"))[1]
    assert float(rank) == pytest.approx(100 * (peers.actual < own.actual).mean(), abs=1)


def test_a_full_page_says_what_it_leaves_out(prices, page, monkeypatch):
    monkeypatch.setattr(pages, "MOST_BYTES", 320_000)
    address = written(prices)
    assert len(page.goto(address).body()) < 320_000
    assert page.locator("#left-out").count() == 0 and page.locator(".feature").count() == 7
    visit(page, address, "state=WA")
    assert "leaves out" in page.text_content("#left-out") and 0 < page.locator(".feature").count() < 6
