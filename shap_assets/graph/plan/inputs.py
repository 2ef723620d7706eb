"""All that a refresh reads from outside the project file."""

from typing import Any, NamedTuple

from shap_assets.graph.inputs import model_file, rates_in_force
from shap_assets.graph.step import Step, Unkeyed, step
from shap_assets.reading.snapshot import Snapshot, take
from shap_assets.settings.project import Project


class Inputs(NamedTuple):
    source: Step[Snapshot]
    claims: Step[Snapshot] | None
    model_file: Step
    rates_in_force: Step


def plan_inputs(project: Project) -> Inputs:
    place, model = project.location, project.model.path
    reading: dict[str, Any] = {"folder": project.folder, "timezone": project.timezone, "volatile": True}
    return Inputs(
        step(
            "source",
            take,
            about="The file or query that the policies come from, and any claims listing.",
            origin=project.data,
            **reading,
        ),
        step("claims", take, asset="source", origin=project.claims, **reading) if project.claims else None,
        step("model_file", model_file, asset="model", volatile=True, path=place.resolve(model) if model else None),
        step(
            "rates_in_force",
            rates_in_force,
            asset="tariff",
            volatile=True,
            project=Unkeyed(place),
            current=project.tariff.current,
        ),
    )
