"""A project's names in Dagster, and the resource that its assets share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dagster as dg

from shap_assets.errors import UserError, plain_message
from shap_assets.settings.loading import load_project
from shap_assets.settings.project import Project
from shap_assets.store.lock import exclusive

if TYPE_CHECKING:
    from shap_assets.pipeline.build import Build

PARTITIONED = ("shap_values", "importance", "breakdowns", "relativities")


@contextmanager
def plain_failure() -> Iterator[None]:
    """Show a user's mistake as its message alone."""
    try:
        yield
    except Exception as error:
        if (message := plain_message(error)) is None:
            raise
        raise dg.Failure(message, allow_retries=False) from None


@dataclass(frozen=True)
class Graph:
    project: Project

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.project.name, asset])

    @property
    def job_name(self) -> str:
        return f"refresh_{self.project.name}"

    @property
    def partitions_name(self) -> str:
        return f"{self.project.name}_peer_groups"

    @property
    def resource_key(self) -> str:
        return f"{self.project.name}_build"

    def reload(self) -> Project:
        """Read the project file again, so that an edit needs no restart."""
        project = load_project(self.project.file)
        if project.name != self.project.name:
            raise UserError(f"the project is now named {project.name!r}: reload the definitions")
        return project

    def resource(self) -> dg.ResourceDefinition:
        @dg.resource(description="The project's lock and its cached steps: one view of the inputs for a whole run.")
        def build(context: dg.InitResourceContext) -> Iterator["Build"]:
            from shap_assets.pipeline.build import Build  # XGBoost and numba load only in runs

            assert context.log is not None
            with plain_failure(), exclusive(project := self.reload(), context.log.info):
                yield Build(project, context.log.info)

        return build

    def build(self, context: Any) -> "Build":
        return getattr(context.resources, self.resource_key)
