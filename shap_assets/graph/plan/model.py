"""The model, its quality, and what its intervals need."""

from typing import Any, NamedTuple

from shap_assets.factors.banding import Banding
from shap_assets.graph.plan.inputs import Inputs
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Part, Step, check, step
from shap_assets.model.adopting import adopt
from shap_assets.model.assessing import Assessment, assess, beats_a_constant, describe, is_balanced, period_metrics
from shap_assets.model.diagnostics import find_leaks, no_feature_is_suspect, no_feature_leaks, no_features_are_twins
from shap_assets.model.pricing import PricingModel
from shap_assets.model.refits import Refits, refit
from shap_assets.model.sources import train
from shap_assets.settings.project import Project

OUTCOME = ("__actual", "__weight", "__claims", "__unit", "__holdout")


class Modelling(NamedTuple):
    model: Step[PricingModel]
    assessment: Step[Assessment]
    description: Step
    refits: Step[Refits]
    others: list[Step]  # the checks, and the tables that no other step needs

    @property
    def predictions(self) -> Part:
        """Each policy's __log_predicted."""
        return self.assessment.part("book")


def plan_model(project: Project, inputs: Inputs, portfolio: Portfolio, banding: Step[Banding]) -> Modelling:
    kind, kinds, own = project.target.kind, project.features.kinds, project.model.path is not None
    rows = portfolio.columns(*kinds, *OUTCOME)
    given: dict[str, Any] = {"rows": rows, "kind": kind, "kinds": kinds, "settings": project.model}
    if own:
        model = step("fitted", adopt, asset="model", content=inputs.model_file, **given)
    else:
        model = step("fitted", train, asset="model", done="Trained the model", **given)
    assessment = step("model", assess, rows=rows, model=model, kind=kind)
    by_period = step(
        "period_metrics",
        period_metrics,
        asset="model",
        rows=portfolio.columns(*OUTCOME, "__period"),
        predictions=assessment.part("book"),
        kind=kind,
        min_level_policies=project.peer_groups.min_level_policies,
    )
    description = step(
        "description",
        describe,
        asset="model",
        rows=portfolio.columns(*kinds),
        model=model,
        reference=banding.part("reference"),
    )
    refits = step(
        "refits",
        refit,
        rows=rows,
        predictions=assessment.part("book"),
        model=model,
        kind=kind,
        count=0 if own else project.relativities.refits,
    )
    examined: dict[str, Any] = {
        "rows": portfolio.columns(*kinds, *OUTCOME, "__scale"),
        "features": model.part("features"),
        "kind": kind,
    }
    leaks = step("leaks", find_leaks, asset="model", **examined)
    checks = [
        check(no_feature_leaks, asset="model", leaks=leaks),
        check(is_balanced, asset="model", assessment=assessment, kind=kind, own=own),
        check(beats_a_constant, asset="model", assessment=assessment, own=own),
        check(no_feature_is_suspect, asset="model", blocking=False, leaks=leaks),
        check(no_features_are_twins, asset="model", blocking=False, **examined),
    ]
    return Modelling(model, assessment, description, refits, [by_period, *checks])
