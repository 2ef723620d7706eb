"""The model, its quality, and what its intervals need."""

from typing import Any, NamedTuple

from shap_assets.factors.banding import Banding
from shap_assets.graph.plan.inputs import Inputs
from shap_assets.graph.plan.portfolio import Portfolio
from shap_assets.graph.step import Part, Step, check, step
from shap_assets.model.adopting import adopt
from shap_assets.model.assessing import Assessment, assess, beats_a_constant, describe, is_balanced
from shap_assets.model.pricing import PricingModel
from shap_assets.model.sources import train
from shap_assets.settings.project import Project

OUTCOME = ("__actual", "__weight", "__claims", "__unit", "__holdout")


class Modelling(NamedTuple):
    model: Step[PricingModel]
    assessment: Step[Assessment]
    description: Step
    refits: Step
    checks: list[Step]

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
    assessment = step("model", assess, rows=portfolio.columns(*kinds, *OUTCOME, "__period"), model=model, kind=kind)
    description = step(
        "description",
        describe,
        asset="model",
        rows=portfolio.columns(*kinds),
        model=model,
        reference=banding.part("reference"),
    )
    refits = step("refits", refit, model=model, count=0 if own else project.relativities.refits)
    checks = [
        check(is_balanced, asset="model", assessment=assessment, kind=kind, own=own),
        check(beats_a_constant, asset="model", assessment=assessment, own=own),
    ]
    return Modelling(model, assessment, description, refits, checks)


def refit(model: PricingModel, count: int) -> int:
    """How far the model could have fallen otherwise, from which the relativities get their intervals."""
    return count
