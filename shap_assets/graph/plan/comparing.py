"""How each peer group's price has moved from period to period."""

from typing import Any

from shap_assets.comparing.periods import movements, rate_changes
from shap_assets.graph.plan.model import Modelling
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Step, step
from shap_assets.settings.project import Project

HOLDERS = ("__period", "__unit", "__weight")


def plan_comparing(project: Project, portfolio: Portfolio, modelling: Modelling) -> list[Step]:
    data = project.data
    shared: dict[str, Any] = {
        "by_group": True,
        "groups": portfolio.groups,
        "least": project.peer_groups.min_level_policies,
    }
    moved = step(
        "movements",
        movements,
        rows=portfolio.columns(*project.features.kinds, *HOLDERS),
        model=modelling.model,
        dates=[data.period, *(data.term if len(data.term) == 2 else [])] if data.period else [],
        **shared,
    )
    rows = portfolio.columns(*HOLDERS, "__actual")
    return [moved, step("rate_changes", rate_changes, rows=rows, moved=moved, kind=project.target.kind, **shared)]
