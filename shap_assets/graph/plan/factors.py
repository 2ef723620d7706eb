"""Levels, SHAP values and effects, and each peer group's tables."""

from typing import Any, NamedTuple

from shap_assets.factors import checks, tables
from shap_assets.factors.banding import Banding, band
from shap_assets.factors.explaining import Explained, explain_book
from shap_assets.factors.formulas import Formulas, formulas
from shap_assets.factors.interactions import interactions
from shap_assets.graph.plan.model import Modelling
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Step, Unkeyed, check, step
from shap_assets.settings.project import Project

AMOUNTS = ("__unit", "__weight", "__actual")


class FactorSteps(NamedTuple):
    banding: Step[Banding]
    explained: Step[Explained]
    formulas: Step[Formulas]
    factors: Step[tables.Factors]
    others: list[Step]


def plan_banding(project: Project, portfolio: Portfolio) -> Step[Banding]:
    """This belongs to the policies, so that too many categories are refused before any training."""
    kinds, settings = project.features.kinds, project.relativities
    return step(
        "banding",
        band,
        asset="policies",
        rows=portfolio.columns(*kinds, "__weight"),
        kinds=kinds,
        bins=settings.bins,
        bands=settings.bands,
        base=settings.base,
    )


def plan_factors(project: Project, portfolio: Portfolio, banding: Step[Banding], modelling: Modelling) -> FactorSteps:
    kinds, model, predictions = project.features.kinds, modelling.model, modelling.predictions
    features = portfolio.columns(*kinds)
    explained = step(
        "shap_values",
        explain_book,
        done="Explained every policy",
        by_group=True,
        rows=features,
        model=model,
        reference=banding.part("reference"),
        shard_rows=project.compute.shard_rows,
        scheduler=Unkeyed(project.compute.scheduler),
    )
    values = explained.part("book")
    filled_in = step(
        "formulas",
        formulas,
        asset="shap_values",
        features=model.part("features"),
        kinds=kinds,
        target=project.target.kind,
        min_level_policies=project.peer_groups.min_level_policies,
        rows_per_holder=portfolio.groups.part("rows_per_holder"),
    )
    by_group: dict[str, Any] = {"groups": portfolio.groups, "formulas": filled_in}
    benchmarks = step(
        "benchmarks",
        tables.benchmarks,
        asset="shap_values",
        rows=portfolio.columns(*AMOUNTS, "__period", "__scale"),
        predictions=predictions,
        **by_group,
    )
    cells = step(
        "cells",
        tables.cells,
        asset="shap_values",
        done="Totalled each peer group's levels",
        rows=portfolio.columns(*AMOUNTS, "__claims"),
        predictions=predictions,
        keys=banding.part("book"),
        explained=values,
        **by_group,
    )
    from_cells: dict[str, Any] = {"cells": cells, "levels": banding.part("levels"), **by_group}
    importance = step("importance", tables.importance, by_group=True, **from_cells)
    pairs = step("interactions", interactions, asset="importance", rows=features, model=model, groups=portfolio.groups)
    breakdowns = step(
        "breakdowns",
        tables.breakdowns,
        done="Made the breakdowns",
        by_group=True,
        rows=portfolio.columns(*kinds, "__unit"),
        explained=values,
        **from_cells,
    )
    factors = step("factors", tables.factors, asset="relativities", **from_cells)
    compared: dict[str, Any] = {"asset": "shap_values", "explained": explained, "predictions": predictions}
    tests = [
        check(checks.shap_adds_up, **compared),
        check(checks.agrees_with_shap, rows=features, model=model, **compared),
        check(checks.importance_sums_to_one, asset="importance", importance=importance),
    ]
    return FactorSteps(banding, explained, filled_in, factors, [benchmarks, importance, pairs, breakdowns, *tests])
