"""The tariff, and its review against the rates in force."""

from shap_assets.graph.plan.factors import FactorSteps
from shap_assets.graph.plan.inputs import Inputs
from shap_assets.graph.plan.model import Modelling
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Step, step
from shap_assets.settings.project import Project
from shap_assets.tariff.current import tariff_in_force
from shap_assets.tariff.design import Shape
from shap_assets.tariff.fitting import fit_tariff
from shap_assets.tariff.rating import rate_book
from shap_assets.tariff.review import dislocation


def plan_tariff(
    project: Project, inputs: Inputs, portfolio: Portfolio, modelling: Modelling, factors: FactorSteps
) -> list[Step]:
    settings, kinds, kind = project.tariff, project.features.kinds, project.target.kind
    least, bands = project.peer_groups.min_level_policies, project.relativities.bands
    outcomes = ("policy_id", "__actual", "__weight", "__scale", "__unit", "__holdout", "__current")
    # The tariff in force may rate on any column.
    rated = portfolio.policies.part("rows") if settings.current else portfolio.columns(*kinds, *outcomes)

    in_force = step("in_force", tariff_in_force, asset="tariff", given=inputs.rates_in_force, policies=rated)
    proposal = step(
        "proposal",
        fit_tariff,
        asset="tariff",
        done="Fitted the tariff",
        policies=portfolio.columns(*kinds, "__weight", "__unit", "__holdout"),
        explained=factors.explained.part("book"),
        predictions=modelling.predictions,
        model=modelling.model,
        levels=factors.banding.part("by_feature"),
        reference=factors.banding.part("reference"),
        kind=kind,
        shape=Shape(
            settings.max_bands, settings.two_way_tables, settings.controls, bands, project.model.monotone, least
        ),
        selections=settings.overrides,
    )
    tariff = step(
        "tariff",
        rate_book,
        done="Rated every policy by it",
        in_force=in_force,
        proposal=proposal,
        policies=rated,
        predictions=modelling.predictions,
        kind=kind,
        loading=portfolio.policies.part("loading"),
        by_exposure=project.target.has_exposure,
        basis=settings.current_basis,
        min_level_policies=least,
    )
    by_band = step(
        "dislocation",
        dislocation,
        asset="tariff",
        amounts=tariff.part("amounts"),
        policies=portfolio.columns("__unit"),
        groups=portfolio.groups,
        min_level_policies=least,
    )
    return [tariff, by_band]
