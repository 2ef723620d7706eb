"""Time the comparing commands against a bare import, and `movements` against the refresh that holds it.

python benchmarks/comparing.py [POLICIES]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import command, header, row, timed, write_project

from shap_assets.graph.refresh import Refresh
from shap_assets.settings.loading import load_project

YEARS = 5
REPEATS = 2  # the best is taken, as the first may compile a kernel
BARE_IMPORT = [sys.executable, "-c", "import xgboost, numba, duckdb, pandas"]
COMMANDS = {
    "compare, two groups": ["compare", "x0=level 1", "x0=level 2"],
    "compare, two halves of the book": ["compare", "x5 > 0", "NOT coalesce(x5 > 0, false)"],
    "compare, the holdout and the whole book": ["compare", "holdout", "all"],
    "explain --peers, a group": ["explain", "7", "--peers", "x0=level 1"],
    "explain --peers, the whole book": ["explain", "7", "--peers", "all"],
    "explain --set": ["explain", "7", "--set", "x4=-1,0,1"],
    "explain": ["explain", "7"],
    **{f"explain --quotes, {n:,}": ["explain", "--quotes", f"{n}.csv", "--csv"] for n in (10, 10_000, 100_000)},
}


def write_dated_project(folder, rows):
    """The usual book of 50 groups, over five years of rising prices, in which each client renews."""
    book = write_project(folder, rows)
    book = book.assign(year=2020 + np.arange(rows) % YEARS, client=np.arange(rows) // YEARS)
    book["premium"] *= 1.04 ** (book.year - 2020)
    book.to_parquet(folder / "policies.parquet")
    for n in (10, 10_000, 100_000):
        book.iloc[np.arange(n) % rows].to_csv(folder / f"{n}.csv", index=False)
    file = folder / "shap_assets.toml"
    text = file.read_text().replace("numeric = [", "numeric = ['year', ")
    file.write_text(text.replace("[target]", 'period = "year"\nsplit_by = "client"\n[target]'))


def step_seconds(folder, name):
    """Run one step again, with its inputs at hand and a model that has yet to be read."""
    refresh = Refresh(load_project(folder / "shap_assets.toml"))
    step = refresh.steps[name]
    arguments = {key: refresh.run.value(value) for key, value in step.arguments.items()}
    return timed(lambda: step.function(**arguments))


def main(rows, folder):
    write_dated_project(folder, rows)
    first = command(folder, "refresh")
    bare = timed(lambda: subprocess.run(BARE_IMPORT, check=True), REPEATS)
    header(f"{rows:,} policies", "Seconds", "Over (1.5 × a bare import + 2 s)")
    row("import xgboost, numba, duckdb, pandas", bare, "")
    for name, words in COMMANDS.items():
        seconds = min(command(folder, *words).seconds for _ in range(REPEATS))
        row(name, seconds, seconds / (1.5 * bare + 2))

    print()
    steps = {name: min(step_seconds(folder, name) for _ in range(REPEATS)) for name in ("movements", "rate_changes")}
    rest = first.seconds - sum(steps.values())
    header(f"50 groups, {YEARS} years", "Seconds", "Over the rest of the refresh", "The same, fitting aside")
    row("the first refresh", first.seconds, "", "")
    for name, seconds in steps.items():
        row(name, seconds, seconds / rest, seconds / (rest - first.fitting))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000, Path(scratch))
