"""The report's size, and the time to write it, open it and change group; and the time to fill `changes`.

python benchmarks/report.py [POLICIES,FEATURES,GROUPS ...]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from measure import command, header, row, timed, write_project
from playwright.sync_api import sync_playwright

from shap_assets.present.changes import note_changes
from shap_assets.present.report import render_report
from shap_assets.store.database import CATALOG
from shap_assets.store.opening import open_release

SHAPES = ["5000,15,20", "200000,15,200"]


def cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def in_a_browser(report):
    """Seconds to open the report, the CPU seconds that its page took, and seconds to show another group."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable")
        opening = timed(lambda: (page.goto(report.as_uri()), page.wait_for_selector("body[data-drawn=all]")))
        metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
        return (
            opening,
            metrics["ProcessTime"],
            timed(lambda: (page.select_option("#group", index=2), page.inner_text("#findings"))),
        )


def comparing(database, folder):
    """CPU seconds to compare a release with a copy that claims another model."""
    old, new = (shutil.copyfile(database, folder / name) for name in ("old.duckdb", "new.duckdb"))
    with duckdb.connect(old) as db:
        db.execute("UPDATE release SET model_id = 'another'")
    with duckdb.connect() as db:
        db.execute(f"ATTACH '{new}' AS {CATALOG}; USE {CATALOG}")
        return cpu_seconds(lambda: note_changes(db, old))


def measure(shape, folder):
    policies, features, groups = map(int, shape.split(","))
    write_project(folder, policies, features, groups)
    settings = folder / "shap_assets.toml"
    quick = settings.read_text().replace("rounds = 300", "rounds = 30").replace("eta = 0.05", "eta = 0.3")
    settings.write_text(quick.replace("refits = 0", "refits = 8"))  # intervals take room on the page
    command(folder, "refresh")
    report, database = folder / "bench-report.html", folder / "bench.duckdb"
    with open_release(database) as db:
        writing = cpu_seconds(lambda: render_report(db))
    shown = report.read_text().count('"levels ') / (features * groups)
    megabytes = report.stat().st_size / 1e6
    row(
        policies,
        features,
        groups,
        megabytes,
        f"{shown:.0%}",
        writing,
        *in_a_browser(report),
        comparing(database, folder),
    )


if __name__ == "__main__":
    header(
        "Policies",
        "Features",
        "Groups",
        "MB",
        "Features shown",
        "Write, CPU s",
        "Open, s",
        "Open, CPU s",
        "Change group, s",
        "`changes`, CPU s",
    )
    for shape in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            measure(shape, Path(folder))
