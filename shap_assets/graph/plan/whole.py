"""The whole plan. A project's settings change the steps' arguments, but never the assets or their edges."""

from functools import cache
from pathlib import Path

from shap_assets.graph.assets import Asset, assets_of
from shap_assets.graph.plan.comparing import plan_comparing
from shap_assets.graph.plan.factors import plan_banding, plan_factors
from shap_assets.graph.plan.inputs import plan_inputs
from shap_assets.graph.plan.intervals import plan_intervals
from shap_assets.graph.plan.model import plan_model
from shap_assets.graph.plan.portfolio import plan_portfolio
from shap_assets.graph.plan.tariff import plan_tariff
from shap_assets.graph.step import Step, in_order
from shap_assets.settings.loading import parse_project
from shap_assets.settings.project import Project

_ANY_PROJECT = """
name = "any"
data.path = "policies.csv"
target = { kind = "rate_on_line", premium = "premium", limit = "limit" }
features.numeric = ["age"]
"""


def plan(project: Project) -> dict[str, Step]:
    """Every step and check by name, each after its inputs."""
    inputs = plan_inputs(project)
    portfolio = plan_portfolio(project, inputs)
    banding = plan_banding(project, portfolio)
    modelling = plan_model(project, inputs, portfolio, banding)
    factors = plan_factors(project, portfolio, banding, modelling)
    steps = [
        *filter(None, inputs),
        *portfolio,
        banding,
        modelling.description,
        *modelling.others,
        modelling.refits,
        *factors.others,
        *plan_intervals(project, portfolio, modelling, factors),
        *plan_tariff(project, inputs, portfolio, modelling, factors),
        *plan_comparing(project, portfolio, modelling),
    ]
    return {step.name: step for step in in_order(steps)}


@cache
def shape() -> dict[str, Asset]:
    """The assets of every project. Dagster can therefore load them while a project file has a mistake in it."""
    return assets_of(plan(parse_project(_ANY_PROJECT, Path("any.toml"))).values())
