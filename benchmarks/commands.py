"""Time every command and macro on small and large projects.

    python benchmarks/commands.py [POLICIES,FEATURES,GROUPS ...]

Books of up to 100,000 policies have default settings; larger ones fixed rounds and no refits.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import duckdb
from measure import command, header, row, timed, write_project
from playwright.sync_api import sync_playwright

SHAPES = ["2000,5,3", "2000,100,3", "100000,5,3", "100000,5,200", "100000,5,1000", "1000000,15,50", "2000000,5,3"]
COMMANDS = [
    "init policies.parquet -p draft.toml",
    "refresh",
    "sql SELECT(1)",
    "explain 7",
    "explain --quotes quotes.csv --csv",
    "report",
    "export xlsx",
    "export csv",
    "export json",
    "releases",
]


def opening(report):
    """Seconds until Chromium has drawn every chart."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        return timed(lambda: (page.goto(report.as_uri()), page.wait_for_selector("body[data-drawn=all]")))


def time_all(shape, folder):
    rows, features, groups = map(int, shape.split(","))
    write_project(folder, rows, features, groups, fixed=rows > 100_000)[:100].to_csv(folder / "quotes.csv", index=False)
    first = command(folder, "refresh")
    print(first.output, file=sys.stderr)
    times = {"first refresh": first.seconds, "of which fitting": first.fitting}
    times |= {words: command(folder, *words.split()).seconds for words in COMMANDS}
    with duckdb.connect(folder / "bench.duckdb", read_only=True) as db:
        for macro in ("importance_for", "breakdowns_for", "relativities_for"):
            times[f"{macro}, a tenth of the book"] = timed(
                lambda m=macro: db.sql(f"""FROM {m}("limit" % 10 = 0)""").fetchall()
            )
        times["explain_policy"] = timed(lambda: db.sql("FROM explain_policy('7')").fetchall())
    report = folder / "bench-report.html"
    return times | {"report opens": opening(report), "report size (MB)": report.stat().st_size / 1e6}


if __name__ == "__main__":
    shapes, results = sys.argv[1:] or SHAPES, []
    for shape in shapes:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(time_all(shape, Path(scratch)))
    header("Seconds, by policies,features,groups", *shapes)
    for name in results[0]:
        row(name, *(times[name] for times in results))
