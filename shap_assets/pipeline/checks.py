"""The checks that a release must pass. Dagster shows them, and publishing runs them itself."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from shap_assets.pipeline.build import Build

TOLERANCE = 1e-4
WORST_BALANCE = 1.5


class Result(NamedTuple):
    passed: bool
    value: float | None
    message: str


def shap_adds_up(build: "Build") -> Result:
    """Baseline plus SHAP equals the model's own log prediction, for every policy."""
    gap = build.explained.facts["gap"]
    return Result(gap <= TOLERANCE, gap, f"Baseline plus SHAP is within {gap:.1e} of the model's log prediction")


def agrees_with_shap(build: "Build") -> Result:
    """A sample of the SHAP values equals those of shap.TreeExplainer."""
    gap = build.assessed.facts["shap_difference"]
    return Result(gap <= TOLERANCE, gap, f"The largest difference from shap.TreeExplainer on a sample is {gap:.1e}")


def beats_a_constant(build: "Build") -> Result:
    """On the holdout, the model is not worse than a constant by over 1% and two standard errors."""
    holdout = build.assessed.facts["holdout"]
    if not holdout or holdout["constant"] < 1e-12:
        return Result(True, None, "There is no holdout that varies, so the model cannot be compared with a constant")
    share = holdout["gain"] / holdout["constant"]
    if share > -0.01 or holdout["gain"] > -2 * holdout["error"]:
        return Result(True, share, f"The model explains {share:.1%} of the holdout's deviance")
    cure = (
        "check that it is the right model" if build.project.model.path else "simplify [model] params, or check the data"
    )
    return Result(False, share, f"The model's holdout deviance is {-share:.1%} worse than a constant's: {cure}")


def is_balanced(build: "Build") -> Result:
    """Over the book, actual is within a factor of 1.5 of expected."""
    balance = build.assessed.facts["balance"]
    averaged = "averaged in logs, " if build.family.power is None else ""
    passed, message = (
        1 / WORST_BALANCE <= balance <= WORST_BALANCE,
        f"Over the book, {averaged}actual is {balance:.3g} times expected",
    )
    cure = (
        "check [model] offset, and the units of the target"
        if build.project.model.path
        else "cap large claims, or check [model] params"
    )
    return Result(passed, balance, message if passed else f"{message}: {cure}")


def importance_sums_to_one(build: "Build") -> Result:
    """In every peer group, the features' importances sum to 1."""
    tables = build.group_tables("importance").values()
    # A model with no splits has no importance to share out.
    sums = [sum(table["importance"].to_numpy()) for table in tables if table["mean_abs_shap"].to_numpy().any()]
    gaps = [abs(float(total) - 1) for total in sums]
    return Result(
        all(gap <= 1e-9 for gap in gaps),
        max(gaps, default=0.0),
        f"Importances sum to within {max(gaps, default=0):.0e} of 1 in {len(gaps)} peer groups",
    )


MODEL_CHECKS: list[Callable[["Build"], Result]] = [is_balanced, beats_a_constant, shap_adds_up, agrees_with_shap]
CHECKS = [*MODEL_CHECKS, importance_sums_to_one]
