"""The intervals of relativities and curves."""

from shap_assets.factors.intervals import with_intervals
from shap_assets.graph.plan.factors import FactorSteps
from shap_assets.graph.plan.model import OUTCOME, Modelling
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Step, step
from shap_assets.settings.project import Project


def plan_intervals(project: Project, portfolio: Portfolio, modelling: Modelling, factors: FactorSteps) -> list[Step]:
    relativities = step(
        "relativities",
        with_intervals,
        by_group=True,
        factors=factors.factors,
        refits=modelling.refits,
        rows=portfolio.columns(*project.features.kinds, *OUTCOME),
        keys=factors.banding.part("book"),
        explained=factors.explained.part("book"),
        groups=portfolio.groups,
        features=modelling.model.part("features"),
        kind=project.target.kind,
    )
    return [relativities]
