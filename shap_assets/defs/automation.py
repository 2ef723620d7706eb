"""The schedule that refreshes a project, and the sensor that looks after it in between.

Dagster gives a tick 60 s, so neither reads a source that is large or in a database. The next run does that.
"""

import json
from contextlib import suppress
from typing import Any

import dagster as dg

from shap_assets.defs import partitions
from shap_assets.defs.figures import live_figures
from shap_assets.defs.graph import Graph
from shap_assets.defs.recording import record
from shap_assets.defs.records import Record, latest
from shap_assets.defs.resource import reload
from shap_assets.defs.views import FAILED, UNPUBLISHED, report_address
from shap_assets.errors import UserError
from shap_assets.fingerprints import fingerprint
from shap_assets.graph.assets import DATABASE, REPORT
from shap_assets.graph.refresh import Refresh
from shap_assets.reading.snapshot import stamp
from shap_assets.settings.location import top_settings
from shap_assets.settings.project import Project
from shap_assets.store.lock import Busy, exclusive
from shap_assets.store.releases import Releases

TICK_BYTES = 20_000_000  # of source files
RECORDING_SECONDS = 20


def _small_files(project: Project) -> list[Any] | None:
    """A stamp of the source's files, if a tick has time to read them."""
    stamps = [stamp(project.folder, origin) for origin in (project.data, project.claims) if origin]
    files = [file for own in stamps for file in own or ()]
    return files if None not in stamps and sum(size for _, size, _ in files) <= TICK_BYTES else None


def build_schedule(graph: Graph, job: Any) -> dg.ScheduleDefinition:
    def refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        # The run goes ahead regardless: it reports bad input, and records any group that it was not given.
        context.instance.add_dynamic_partitions(graph.partitions_name, ["all"])
        with suppress(Busy, UserError), exclusive(graph.project, wait=False):
            project = reload(graph)
            ahead = Refresh(project)
            if _small_files(project) and not ahead.nothing_to_publish():
                partitions.sync(context.instance, graph, ahead.groups.keys)
        return dg.RunRequest(tags=partitions.whole_range(context.instance, graph))

    settings = top_settings(graph.project.file)
    cron, timezone = (settings.get(name, Project.model_fields[name].default) for name in ("schedule", "timezone"))
    try:
        return dg.ScheduleDefinition(
            name=f"{graph.project.name}_schedule",
            description="Refreshes from the source. It redoes only what has changed.",
            job=job,
            cron_schedule=cron,
            execution_timezone=timezone,
            execution_fn=refresh,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise UserError(f"schedule {cron!r} in timezone {timezone!r} cannot be used: {error}") from None


def build_sensor(graph: Graph) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{graph.project.name}_sensor",
        description="Keeps partitions and figures true, and publishes after a peer group is materialised alone.",
        asset_selection=dg.AssetSelection.assets(graph.key(DATABASE), graph.key(REPORT)),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        instance, done = context.instance, json.loads(context.cursor or "{}")
        try:
            with exclusive(graph.project, wait=False):
                problem = look_after(instance, graph, done)
        except Busy:
            return dg.SkipReason("A run is in progress")
        except UserError as error:
            return dg.SkipReason(str(error))

        waiting = _last_unpublished_group(instance, graph)
        publish = waiting > done.get("event", 0) and not partitions.runs_are_pending(instance, graph)
        context.update_cursor(json.dumps(done | {"event": waiting} if publish else done))
        return dg.RunRequest() if publish else dg.SkipReason(problem or "Nothing to publish")

    return sensor


def _newest(instance: dg.DagsterInstance, graph: Graph) -> dict[str, Record]:
    return {name: own for name in graph.assets for own in latest(instance, graph.key(name), [None]).values()}


def _last_unpublished_group(instance: dg.DagsterInstance, graph: Graph) -> int:
    """The storage id of the newest partition, if it awaits publishing; else 0."""
    by_group = [own for name, own in _newest(instance, graph).items() if graph.assets[name].by_group]
    newest = max(by_group, key=lambda own: own.storage_id, default=Record(0, {}))
    return newest.storage_id if UNPUBLISHED in newest.tags and FAILED not in newest.tags else 0


def look_after(
    instance: dg.DagsterInstance, graph: Graph, done: dict[str, Any], seconds: float = RECORDING_SECONDS
) -> str | None:
    """Bring the partitions and records into step, and return any problem with the inputs. Needs the project's lock.

    `done` remembers the state in which this last succeeded, so that a tick with nothing new costs nothing.
    """
    releases = Releases(graph.project)
    try:
        project = reload(graph)
        files, problem = _small_files(project), None
    except UserError as error:
        project, files, problem = None, None, str(error)

    def state() -> str:
        events = [own.storage_id for own in _newest(instance, graph).values()]
        known = instance.get_dynamic_partitions(graph.partitions_name)
        return fingerprint(
            project and project.text, files, releases.live(), report_address(instance, graph), events, known
        )

    if state() == done.get("state"):
        return problem or done.get("problem")
    keys, sure = ["all"], False
    if project and files:
        try:
            keys, sure = Refresh(project).groups.keys, True
        except UserError as error:
            problem = str(error)
    with live_figures(releases) as live:
        if live:
            keys += live.groups
        unpublished = any(UNPUBLISHED in own.tags for own in _newest(instance, graph).values())
        if not sure and (unpublished or not live):  # a run may have found groups that only it knows of
            keys += instance.get_dynamic_partitions(graph.partitions_name)
        in_step = partitions.sync(instance, graph, list(dict.fromkeys(keys)))
        if record(instance, graph, live, seconds=seconds) and in_step:
            done.update(state=state(), problem=problem)
    return problem
