"""Run the graph from the command line, in the Dagster home that the commands share."""

import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import dagster as dg

from shap_assets.defs import build_definitions, partitions
from shap_assets.defs.event_log import open_instance
from shap_assets.defs.graph import Graph
from shap_assets.errors import UserError
from shap_assets.pipeline.portfolio import Portfolio
from shap_assets.settings.loading import PROJECT_VARIABLE
from shap_assets.settings.project import Project
from shap_assets.store.files import atomic
from shap_assets.store.lock import Busy, exclusive

_COMMAND_TAG = "shap_assets/command"


def home(project: Project) -> Path:
    folder = project.state.parent / ".dagster"
    if not folder.exists():
        try:
            with atomic(folder) as partial:  # a half-made instance would never open
                partial.mkdir()
                shutil.copy(Path(__file__).with_name("dagster.yaml"), partial)
                dg.DagsterInstance.from_config(str(partial)).dispose()
        except OSError:
            if not folder.exists():  # else another project's command made it first
                raise
    return folder


def run_refresh(project: Project, say: Callable[[str], None]) -> None:
    """Materialise everything in one run. The caller holds the project's lock."""
    from shap_assets.pipeline.build import Build

    graph, build = Graph(project), Build(project, say)
    definitions = build_definitions(project.file)
    _ = build.groups, build.levels  # most mistakes show here, before there is a run to fail
    say(f"{build.policies.facts['n_policies']:,} policies in {len(build.groups):,} peer groups")
    for reason, count in build.policies.facts["excluded"].items():
        say(f"  excluded {count:,}: {reason}")

    with open_instance(home(project)) as instance:
        tags = {_COMMAND_TAG: project.name}
        unfinished = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
        for run in instance.get_runs(dg.RunsFilter(tags=tags, statuses=unfinished)):
            instance.report_run_failed(run, "The command was killed.")
        partitions.sync(instance, graph, build.groups)
        result = definitions.resolve_job_def(graph.job_name).execute_in_process(
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            instance=instance,
            tags=tags | partitions.whole_range(instance, graph),
            resources={graph.resource_key: build},
            raise_on_error=False,
        )
    if not result.success:
        raise _failure(result)


def _failure(result: dg.ExecuteInProcessResult) -> BaseException:
    failed = [
        c for c in result.get_asset_check_evaluations() if not c.passed and c.severity == dg.AssetCheckSeverity.ERROR
    ]
    if failed:
        return UserError(f"check {failed[0].check_name} failed, so nothing was published. {failed[0].description}")
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return UserError(failure.user_failure_data.description)
        if failure.error:
            return RuntimeError(failure.error.to_string())
    return KeyboardInterrupt()


def serve(projects: list[Project], port: int) -> None:
    """Become Dagster's web server and daemon."""
    if len({project.name for project in projects}) < len(projects):
        raise UserError("two of the projects have the same name: give each its own")
    folder = home(projects[0])
    with dg.DagsterInstance.from_config(str(folder)) as instance:
        for project in projects:
            build_definitions(project.file)
            with suppress(Busy), exclusive(project, None):
                partitions.sync(instance, Graph(project), Portfolio(project).groups)
    environment = os.environ | {
        "DAGSTER_HOME": str(folder),
        PROJECT_VARIABLE: os.pathsep.join(str(project.file) for project in projects),
    }
    print(f"The Dagster UI is starting at http://127.0.0.1:{port}. Ctrl-C stops it.", flush=True)
    os.chdir(folder)
    # A script's background job ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    options = ["-m", "shap_assets.definitions", "--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    os.execve(sys.executable, [sys.executable, "-W", "ignore", "-m", "dagster", "dev", *options], environment)
