"""The tariff, and its review against the rates in force."""

from shap_assets.graph.plan.factors import FactorSteps
from shap_assets.graph.plan.inputs import Inputs
from shap_assets.graph.plan.model import Modelling
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Step
from shap_assets.settings.project import Project


def plan_tariff(
    project: Project, inputs: Inputs, portfolio: Portfolio, modelling: Modelling, factors: FactorSteps
) -> list[Step]:
    return [
        step(
            "tariff",
            interim,
            rows=portfolio.policies.part("rows"),
            explained=factors.explained.part("book"),
            predictions=modelling.predictions,
            model=modelling.model,
            banding=factors.banding,
            project=project,
        )
    ]


# Interim, until the tariff's own steps are wired.
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.graph.step import step


@dataclass(frozen=True)
class Interim:
    tariff: pa.Table
    tariff_summary: pa.Table
    policy_tariff: str


def interim(
    rows: pa.Table, explained: pa.Table, predictions: pa.Table, model: object, banding: object, project: Project
) -> Interim:
    """A base rate and multiplicative tables that follow the model, ready for a rating engine."""
    from shap_assets.factors.tables import beside
    from shap_assets.model.assessing import scored
    from shap_assets.tariff.fitting import fit_tariff
    from shap_assets.tariff.rating import policy_levels_sql, rate_book

    book = beside(rows, explained, predictions)
    factors = fit_tariff(
        project, model.features, banding.by_feature, book.filter(pc.invert(book["__holdout"]))[:200_000]
    )  # type: ignore
    table, summary = rate_book(
        factors,
        rows.column,
        scored(rows, predictions["__log_predicted"].to_numpy(), project.target.kind),
        rows["__holdout"].to_numpy(),
    )
    view = f"SELECT p.policy_id AS policy_id, p.factor AS factor, p.level AS level, t.relativity AS relativity FROM ({policy_levels_sql(factors)}) p JOIN tariff t ON t.factor = p.factor AND t.level = p.level"
    return Interim(table, pa.Table.from_pylist([summary]), view)
