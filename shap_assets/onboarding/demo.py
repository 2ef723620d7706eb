"""A seeded multifamily property book whose true effects are known."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from shap_assets.errors import UserError
from shap_assets.settings.location import DEFAULT_FILE

BASE_RATE = 0.0042
NOISE = 0.16  # standard deviation of the log rate about its true value
STATES = {  # share of the book, effect, and further effect of wind cover
    "TX": (18, 0.22, 0.20),
    "FL": (15, 0.38, 0.45),
    "CA": (15, 0.05, 0.0),
    "NY": (11, -0.05, 0.0),
    "GA": (9, 0.04, 0.08),
    "IL": (8, -0.12, 0.0),
    "OH": (8, -0.25, 0.0),
    "NC": (7, -0.02, 0.14),
    "WA": (5, -0.30, 0.0),
    "LA": (4, 0.42, 0.38),
}
CARRIERS = {"Alder Mutual": 0.0, "Bluestem": -0.09, "Cairn Specialty": 0.16, "Dunlin": 0.05, "Elmhurst": -0.04}
CONSTRUCTION = {"Frame": 0.20, "Joisted masonry": 0.04, "Non-combustible": -0.14, "Fire resistive": -0.32}
DEDUCTIBLES = {5_000: 0.08, 10_000: 0.0, 25_000: -0.09, 50_000: -0.16, 100_000: -0.24}

PROJECT = """\
name = "demo"

[data]
path = "policies.csv"
id = "policy_no"
period = "year"

[target]
kind = "rate_on_line"
premium = "premium"
limit = "coverage_limit"

[features]
numeric = ["units", "year_built", "stories", "value_per_unit", "deductible", "year"]
categorical = ["state", "carrier", "construction", "billing_plan"]
boolean = ["wind_cover", "flood_cover", "sprinklers"]

[peer_groups]
by = ["state", "construction"]

[peer_groups.named]
older_florida = "state = 'FL' AND year_built < 1980"
"""


def true_effects(book: pd.DataFrame) -> pd.DataFrame:
    """Each term of the true log rate on line. `billing_plan` has no effect."""
    return pd.DataFrame(
        {
            "state": book.state.map({state: effect for state, (_, effect, _) in STATES.items()}),
            "carrier": book.carrier.map(CARRIERS),
            "construction": book.construction.map(CONSTRUCTION).fillna(0.1),
            "units": -0.10 * np.log(book.units / 80),
            "year_built": (0.2 * np.tanh((1990 - book.year_built) / 25)).fillna(0.12),
            "stories": 0.03 * np.log(book.stories),
            "value_per_unit": -0.22 * np.log(book.value_per_unit / 140_000),
            "deductible": book.deductible.map(DEDUCTIBLES),
            "year": 0.05 * (book.year - 2024),
            "billing_plan": 0.0,
            "wind_cover": 0.06 * book.wind_cover,
            "flood_cover": 0.09 * book.flood_cover,
            "sprinklers": -0.13 * book.sprinklers,
            "wind_by_state": book.wind_cover * book.state.map({state: wind for state, (_, _, wind) in STATES.items()}),
        }
    )


def generate(rows: int = 20_000, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)

    def pick(choices: Iterable[str], shares: list[int]) -> np.ndarray:
        return rng.choice(list(choices), rows, p=np.array(shares) / sum(shares))

    state = pick(STATES, [share for share, _, _ in STATES.values()])
    coastal = np.isin(state, ["FL", "LA", "TX", "NC"])
    size = rng.normal(size=rows)
    stories = np.exp(1.1 + 0.35 * size + rng.normal(0, 0.35, rows)).round().clip(1, 40).astype(int)
    built = (2022 - rng.gamma(2.6, 13, rows)).round().clip(1900)
    sturdiness = np.log(stories) + rng.normal(0, 0.5, rows)
    value = 135_000 * np.exp(
        0.4 * np.isin(state, ["CA", "NY", "WA"]) + (built - 1990) / 250 + rng.normal(0, 0.25, rows)
    )
    book = pd.DataFrame(
        {
            "policy_no": [f"P-{number}" for number in range(1001, 1001 + rows)],
            "year": rng.integers(2022, 2027, rows),
            "state": state,
            "carrier": pick(CARRIERS, [30, 25, 15, 18, 12]),
            "construction": np.array(list(CONSTRUCTION))[np.digitize(sturdiness, [1.0, 1.5, 2.0])],
            "units": np.exp(4.3 + 0.75 * size).round().clip(5).astype(int),
            "year_built": pd.Series(built).mask(rng.random(rows) < 0.03),
            "stories": stories,
            "value_per_unit": value.round(-2).astype(int),
            "deductible": np.array(list(DEDUCTIBLES))[np.digitize(size + rng.normal(size=rows), [-1.2, 0, 1, 2])],
            "billing_plan": pick(["Annual", "Quarterly", "Monthly"], [5, 2, 3]),
            "wind_cover": rng.random(rows) < np.where(coastal, 0.6, 0.8),
            "flood_cover": rng.random(rows) < np.where(coastal, 0.35, 0.15),
            "sprinklers": rng.random(rows) < 1 / (1 + np.exp((1988 - built) / 12)),
        }
    )
    book["construction"] = book.construction.mask(rng.random(rows) < 0.02)
    risk = np.exp(true_effects(book).sum(axis=1))
    book["coverage_limit"] = book.units * book.value_per_unit
    book["premium"] = (book.coverage_limit * BASE_RATE * risk * np.exp(rng.normal(0, NOISE, rows))).round(2)
    book["exposure"] = np.where(rng.random(rows) < 0.85, 1, rng.uniform(0.1, 1, rows).round(2))
    book["claims"] = rng.poisson(0.14 * book.exposure * risk)
    book["claim_amount"] = rng.gamma(1.2 * book.claims, 40_000 * (book.coverage_limit / 1e7) ** 0.4).round(2)
    return book.astype({"year_built": "Int64"})


def write_demo(folder: Path) -> Path:
    """Write whichever of the demo's two files are not there, and return its project file."""
    project, data = folder / DEFAULT_FILE, folder / "policies.csv"
    ours = project.exists() and project.read_text("utf-8").startswith(PROJECT.partition("\n")[0])
    if not ours and (project.exists() or data.exists()):
        raise UserError(f"{folder} already has a {DEFAULT_FILE} or {data.name} of yours: give the demo another folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not project.exists():
        project.write_text(PROJECT, "utf-8")
    if not data.exists():
        generate().to_csv(data, index=False)
    return project
