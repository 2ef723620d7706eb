"""What the benchmarks share: timing, synthetic projects and Markdown output."""

import os
import re
import subprocess
import sys
import time
from typing import NamedTuple

import models
import numpy as np


def timed(function, repeats=1):
    """The best of `repeats`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    print(
        "| "
        + " | ".join(
            f"{c:.3g}" if isinstance(c, float) and c < 100 else f"{c:,.0f}" if not isinstance(c, str) else c
            for c in cells
        )
        + " |",
        flush=True,
    )


def header(*names):
    row(*names)
    row(*["---"] * len(names))


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    output: str

    @property
    def fitting(self):
        return float(re.search(r"Trained the model.*\((.*) s\)", self.output)[1])


def command(folder, *words):
    """Run shap-assets as a user would."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "shap_assets", *map(str, words)], cwd=folder, stdout=subprocess.PIPE, text=True
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    return Run(time.perf_counter() - start, usage.ru_maxrss / 2**20, output)


def write_project(folder, rows, features=15, groups=50, fixed=True, file="policies.parquet", categories=None):
    """A rate-on-line book. Its groups are `all`, `holdout` and the values of `peer`, or of x0 if there are 50."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(5)
    X = models.table(rows, features, (categories or min(max(groups - 2, 2), 48), 12, 6, 3), seed=4)
    book = X.assign(
        policy_no=np.arange(rows), limit=rng.integers(10**5, 10**8, rows), peer=rng.integers(groups - 2, size=rows)
    )
    book["premium"] = (book.limit * 0.004 * np.exp(models.response(X))).round(2)
    book.to_csv(folder / file, index=False) if file.endswith("csv") else book.to_parquet(folder / file)
    settings = "[model]\nrounds = 300\nparams = { max_depth = 6, eta = 0.05 }\n[relativities]\nrefits = 0\n"
    (folder / "shap_assets.toml").write_text(
        f"""name = "bench"
[data]
path = "{file}"
id = "policy_no"
[target]
kind = "rate_on_line"
premium = "premium"
limit = "limit"
[features]
categorical = {list(X.columns[:4])}
numeric = {list(X.columns[4:])}
[peer_groups]
by = ["{"x0" if groups == 50 else "peer"}"]
{settings if fixed else ""}"""
    )
    return book
