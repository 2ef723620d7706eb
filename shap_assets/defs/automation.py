"""The schedule that refreshes a project, and the sensor that looks after it in between."""

import json
from contextlib import suppress
from typing import Any

import dagster as dg

from shap_assets.defs import partitions
from shap_assets.defs.graph import PARTITIONED, Graph
from shap_assets.errors import UserError
from shap_assets.pipeline.portfolio import Portfolio, source_stamp
from shap_assets.store.lock import Busy, exclusive
from shap_assets.store.work import fingerprint


def build_schedule(graph: Graph, job: Any) -> dg.ScheduleDefinition:
    def refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        # The run goes ahead regardless: it reports bad input, and `database` completes any missing group.
        context.instance.add_dynamic_partitions(graph.partitions_name, ["all"])
        with suppress(Busy, UserError), exclusive(project := graph.reload(), None):
            partitions.sync(context.instance, graph, Portfolio(project).groups)
        return dg.RunRequest(tags=partitions.whole_range(context.instance, graph))

    try:
        return dg.ScheduleDefinition(
            name=f"{graph.project.name}_schedule",
            description="Refreshes from the source. It redoes only what has changed.",
            job=job,
            cron_schedule=graph.project.schedule,
            execution_timezone=graph.project.timezone,
            execution_fn=refresh,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise UserError(f'schedule {graph.project.schedule!r} is not a cron expression such as "0 6 * * *"') from None


def build_sensor(graph: Graph) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{graph.project.name}_sensor",
        description="Keeps the partitions in step with the data, and publishes after a group is materialised alone.",
        asset_selection=dg.AssetSelection.assets(graph.key("database"), graph.key("report")),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        instance, done = context.instance, json.loads(context.cursor or "{}")
        try:
            with exclusive(project := graph.reload(), None):
                known = instance.get_dynamic_partitions(graph.partitions_name)
                inputs = fingerprint(source_stamp(project), project.text, known)
                if inputs != done.get("inputs") and partitions.sync(instance, graph, Portfolio(project).groups):
                    done["inputs"] = inputs
        except Busy:
            return dg.SkipReason("A run is in progress")
        except UserError as error:
            return dg.SkipReason(str(error))

        latest = max(_last_event(instance, graph, asset) for asset in PARTITIONED)
        unpublished = latest > max(_last_event(instance, graph, "database"), done.get("event", 0))
        if publish := unpublished and not partitions.runs_are_pending(instance):
            done["event"] = latest
        context.update_cursor(json.dumps(done))
        return dg.RunRequest() if publish else dg.SkipReason("Nothing to publish")

    return sensor


def _last_event(instance: dg.DagsterInstance, graph: Graph, asset: str) -> int:
    records = instance.fetch_materializations(graph.key(asset), limit=1).records
    return records[0].storage_id if records else 0
