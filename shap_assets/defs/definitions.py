"""One project's Dagster definitions."""

from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from shap_assets.defs.assets import build_assets, build_checks
from shap_assets.defs.automation import build_schedule, build_sensor
from shap_assets.defs.graph import Graph
from shap_assets.defs.resource import ProjectResource
from shap_assets.graph.plan.whole import shape
from shap_assets.settings.location import locate


def build_definitions(project_file: str | Path, deps: Iterable[dg.AssetKey | str] = ()) -> dg.Definitions:
    """Return one project's assets, checks, `refresh_<name>` job, schedule and sensor.

    `deps` are a team's own assets, below which the project's `source` then hangs.
    """
    graph = Graph(locate(project_file), shape(), [dg.AssetDep(dep).asset_key for dep in deps])
    assets = build_assets(graph)
    job = dg.define_asset_job(
        graph.job_name, selection=assets, description="Brings every table up to date and publishes them, in one run."
    )
    resource = ProjectResource(
        project_file=str(graph.project.file), name=graph.project.name, deps=[list(key.path) for key in graph.deps]
    )
    return dg.Definitions(
        assets=assets,
        asset_checks=build_checks(graph),
        jobs=[job],
        schedules=[build_schedule(graph, job)],
        sensors=[build_sensor(graph)],
        resources={graph.resource_key: resource},
        executor=dg.in_process_executor,  # a process a step would cost seconds, and split the run's view of the data
    )
