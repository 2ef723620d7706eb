"""Dagster's real web server and daemon, driven from a browser."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect
from support import OVERFITTED, free_port, needs_browser

from shap_assets.onboarding.demo import generate

pytestmark = [pytest.mark.ui, needs_browser]


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(1)


class Dagster:
    def __init__(self, page, url):
        self.page, self.url = page, url

    def is_up(self):
        try:
            return urlopen(f"{self.url}/server_info").status == 200
        except OSError:
            return False

    def ask(self, query):
        return self.page.request.post(f"{self.url}/graphql", data={"query": query}).json()["data"]

    def groups(self):
        node = self.ask(
            '{assetNodeOrError(assetKey: {path: ["book", "importance"]}) {... on AssetNode {partitionKeys}}}'
        )
        return set(node["assetNodeOrError"].get("partitionKeys", []))

    def shown(self):
        """The statuses and the models that the UI gives, over every asset and partition."""
        found = set()
        for group in self.groups():
            event = "metadataEntries {label ... on TextMetadataEntry {text}}"
            nodes = self.ask(f"""{{assetNodes {{isPartitioned whole: staleStatus part: staleStatus(partition: "{group}")
                last: assetMaterializations(limit: 1) {{{event}}}
                own: assetMaterializations(limit: 1, partitions: ["{group}"]) {{{event}}}}}}}""")
            for node in nodes["assetNodes"]:
                status, events = (node["part"], node["own"]) if node["isPartitioned"] else (node["whole"], node["last"])
                entries = {entry["label"]: entry.get("text") for own in events for entry in own["metadataEntries"]}
                found.add((status, entries.get("model")))
        return found

    def runs(self):
        return [
            run["status"]
            for run in self.ask("{runsOrError {... on Runs {results {status}}}}")["runsOrError"]["results"]
        ]

    def materialise(self, selection, partitions=None):
        """Select assets in the graph and launch them. `partitions` is "all", or one key."""
        self.page.goto(f"{self.url}/asset-groups")
        if selection:
            self.page.locator(".CodeMirror").first.click()
            self.page.keyboard.insert_text(selection)
            self.page.keyboard.press("Enter")
        button = self.page.get_by_role("button", name=re.compile("Materialize"))
        expect(button).to_be_enabled(timeout=60_000)
        self.page.wait_for_timeout(2000)
        button.click()
        if partitions:
            dialog = self.page.get_by_role("dialog")
            if partitions == "all":
                dialog.get_by_role("button", name="All", exact=True).click()
            else:
                dialog.get_by_text("Select a partition or create one").click()
                self.page.get_by_placeholder("Filter partitions").fill(partitions)
                self.page.get_by_text("Select all (1)").click()
                dialog.get_by_text(re.compile("^Launch runs")).click()
            dialog.get_by_role("button", name=re.compile("^Launch")).click()


@pytest.fixture
def serve(book, page):
    started, terminal = [], (book.folder / "terminal.txt").open("w")

    def start(how):
        port = str(free_port())
        for name in ("workspace.yaml", "dagster.yaml"):
            shutil.copy(Path(__file__).parents[2] / name, book.folder)
        words = ["shap_assets", "ui"] if how == "ui" else ["dagster", "dev"]
        environment = {key: value for key, value in os.environ.items() if key != "DAGSTER_HOME"}
        started.append(
            subprocess.Popen(
                [sys.executable, "-m", *words, "--port", port],
                cwd=book.folder,
                env=environment,
                start_new_session=True,
                stdout=terminal,
                stderr=terminal,
            )
        )
        dagster = Dagster(page, f"http://127.0.0.1:{port}")
        until(dagster.is_up)
        until(dagster.groups, 120)
        return dagster

    yield start
    page.screenshot(path=book.folder / "last.png")
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    terminal.close()
    print((book.folder / "terminal.txt").read_text())


def policies(book):
    return book.database.exists() and book.value("SELECT n_policies FROM importance WHERE peer_group = 'all'")


@pytest.mark.parametrize("how", ["ui", "dagster dev"])
def test_materialising_from_the_browser(book, serve, how):
    def settled():
        backfills = dagster.ask("{partitionBackfillsOrError {... on PartitionBackfills {results {status}}}}")
        waiting = [
            own
            for own in backfills["partitionBackfillsOrError"]["results"]
            if own["status"] in ("REQUESTED", "FAILING")
        ]
        return not waiting and set(dagster.runs()) <= {"SUCCESS", "FAILURE"}

    dagster = serve(how)
    start = time.monotonic()
    dagster.materialise("", "all")
    until(lambda: policies(book) == 1200 and (book.folder / "book-report.html").exists() and settled())
    print(f"Materialize all took {time.monotonic() - start:.0f} s")
    assert set(dagster.runs()) == {"SUCCESS"}

    book.save(generate(1500))
    dagster.materialise('+key:"book/importance"', "construction=Frame")
    until(lambda: policies(book) == 1500 and settled())
    apart = """SELECT max(abs(avg_impact
        - (SELECT avg(state) FROM peer_group_shap s WHERE s.peer_group = i.peer_group)))
        FROM importance i WHERE feature = 'state'"""
    assert book.value(apart) < 1e-9
    until(lambda: dagster.shown() == {("FRESH", book.value("SELECT model_id FROM release"))})
    if how == "dagster dev":
        return

    release = book.release
    book.set(model=OVERFITTED)
    for selection, partitions in (("", "all"), ('key:"book/database"', None)):
        failures = dagster.runs().count("FAILURE")
        dagster.materialise(selection, partitions)
        until(lambda failures=failures: dagster.runs().count("FAILURE") > failures and settled())
        assert book.release == release


def test_the_daemon_follows_the_data(book, serve):
    (book.set(schedule="* * * * *").folder / "policies.csv").unlink()
    dagster = serve("ui")
    assert "there is no file at" in (book.folder / "terminal.txt").read_text()
    book.save(book.frame)
    until(lambda: policies(book) == 1200)
    book.save(generate(1500).replace("Frame", "Straw"))
    until(lambda: policies(book) == 1500)
    until(lambda: dagster.groups() == set(book.query("FROM peer_groups").peer_group))
    assert "construction=Straw" in dagster.groups() and "construction=Frame" not in dagster.groups()
    assert "DEBUG" not in (book.folder / "terminal.txt").read_text()


def test_a_partition_shows_its_chart_and_links_to_its_report(book, serve, page):
    assert book.cli("refresh") == 0
    dagster = serve("ui")
    page.goto(f"{dagster.url}/assets/book/relativities?view=partitions&partition=construction%3DFrame")
    page.get_by_role("row", name=re.compile("^chart")).get_by_text("Show Markdown").click(timeout=120_000)
    chart = page.get_by_alt_text("chart", exact=True)
    until(lambda: chart.evaluate("image => image.naturalWidth") > 0, 30)
    page.keyboard.press("Escape")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=re.compile("book-report.html")).click()
    opened.value.wait_for_selector("body[data-drawn='construction=Frame']")
