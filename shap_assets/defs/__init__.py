"""The Dagster layer. It is thin: the work is in `pipeline`."""

from pathlib import Path

import dagster as dg

from shap_assets.defs.assets import build_assets
from shap_assets.defs.automation import build_schedule, build_sensor
from shap_assets.defs.checks import build_checks
from shap_assets.defs.graph import Graph
from shap_assets.settings.loading import load_project

__all__ = ["build_definitions"]


def build_definitions(project_file: str | Path) -> dg.Definitions:
    """Return one project's assets, checks, `refresh_<name>` job, schedule and sensor."""
    graph = Graph(load_project(project_file))
    assets = build_assets(graph)
    job = dg.define_asset_job(
        graph.job_name, selection=assets, description="Brings every table up to date and publishes them, in one run."
    )
    return dg.Definitions(
        assets=assets,
        asset_checks=build_checks(graph),
        jobs=[job],
        schedules=[build_schedule(graph, job)],
        sensors=[build_sensor(graph)],
        resources={graph.resource_key: graph.resource()},
        executor=dg.in_process_executor,  # a process a step would cost seconds, and split the run's view of the data
    )
