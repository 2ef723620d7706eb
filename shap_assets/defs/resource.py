"""The resource that a project's assets share: its lock, and one view of its inputs for a whole run."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

import dagster as dg
from pydantic import Field, PrivateAttr

from shap_assets.defs.figures import built_figures, live_figures
from shap_assets.defs.graph import Graph
from shap_assets.defs.recording import record
from shap_assets.errors import UserError, plain_message
from shap_assets.graph.plan.whole import shape
from shap_assets.graph.refresh import Refresh
from shap_assets.logs import sent_to
from shap_assets.settings.loading import load_project
from shap_assets.settings.location import locate
from shap_assets.settings.project import Project
from shap_assets.store.lock import exclusive
from shap_assets.store.releases import Releases


def reload(graph: Graph) -> Project:
    """Read the project file again, so that an edit needs no restart."""
    project = load_project(graph.project.file)
    if project.name != graph.project.name:
        raise UserError(f"the project is now named {project.name!r}: reload the definitions")
    return project


class Session:
    """One run's work. It opens in the first step, so that Dagster shows a mistake in the project file there."""

    def __init__(self, graph: Graph, closing: ExitStack) -> None:
        self.graph, self.closing = graph, closing
        self.failure: str | None = None

    @cached_property
    def refresh(self) -> Refresh:
        project = reload(self.graph)
        self.closing.enter_context(exclusive(project.location))
        return Refresh(project)

    @cached_property
    def idle(self) -> bool:
        """Whether the live release is to stay, so that nothing need be built."""
        return self.refresh.nothing_to_publish() is not None

    @contextmanager
    def working(self, log: logging.Logger) -> Iterator[None]:
        """Log to Dagster, and show a user's mistake as its message alone."""
        try:
            with sent_to(log.log):
                yield
        except Exception as error:
            message = plain_message(error)
            self.failure = message or repr(error)
            if message is None:
                raise
            live = Releases(self.graph.project).live()
            self.failure = f"{message}. Release {live} is still live" if live else message
            raise dg.Failure(self.failure, allow_retries=False) from None

    def finish(self, instance: dg.DagsterInstance) -> None:
        """Record whatever the run built or published, whether it was selected or not."""
        if "refresh" not in vars(self):
            return
        refresh = self.refresh
        built = [name for name in self.graph.assets if refresh.has_built(name)]
        with live_figures(refresh.releases) as live:
            if vars(self).get("idle"):
                record(instance, self.graph, live, settled=True)
                return
            with built_figures(refresh, built) as figures:
                record(instance, self.graph, live, figures, self.failure)


class ProjectResource(dg.ConfigurableResource):
    """A shap-assets project. A run holds its lock, and sees one version of its settings and data throughout."""

    project_file: str = Field(description="The project file, which each run reads afresh")
    name: str = Field(description="The project's name, with which its asset keys start")
    deps: list[list[str]] = Field(default=[], description="The keys of a team's own assets above the source")
    _session: Session = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[ProjectResource]:
        place = locate(self.project_file)
        graph = Graph(replace(place, name=self.name), shape(), list(map(dg.AssetKey, self.deps)))
        with ExitStack() as closing:
            self._session = Session(graph, closing)
            try:
                yield self
            finally:
                assert context.instance is not None
                self._session.finish(context.instance)

    @property
    def session(self) -> Session:
        return self._session
