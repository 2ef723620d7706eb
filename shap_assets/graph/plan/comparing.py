"""How each peer group's price has moved from period to period."""

from shap_assets.graph.plan.model import Modelling
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Step
from shap_assets.settings.project import Project


def plan_comparing(project: Project, portfolio: Portfolio, modelling: Modelling) -> list[Step]:
    return []
