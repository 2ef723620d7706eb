"""The asset graph."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dagster as dg

from shap_assets.defs import metadata
from shap_assets.defs.graph import PARTITIONED, Graph, plain_failure

if TYPE_CHECKING:
    from shap_assets.pipeline.build import Build

Metadata = dict[str, Any]


def policies(build: "Build") -> Metadata:
    """The source's usable rows, typed. Every other row is listed with its reason."""
    return metadata.policies(build)


def peer_groups(build: "Build") -> Metadata:
    """The peer groups that the project defines, and their members. Each is a partition."""
    return metadata.peer_groups(build)


def model(build: "Build") -> Metadata:
    """One model of the log rate for the whole portfolio: trained here, or the team's own."""
    return metadata.model(build)


def refits(build: "Build") -> Metadata:
    """The model refitted under random weights. Their scatter gives the relativities' intervals."""
    return {"refits": build.refitted.facts["count"]}


def shap_values(build: "Build", keys: list[str]) -> dict[str, Metadata]:
    """The exact SHAP value of every feature for each policy in the group, and the group's benchmarks."""
    return metadata.by_group(build, "benchmarks", keys)


def importance(build: "Build", keys: list[str]) -> dict[str, Metadata]:
    """Which features drive the price, against the portfolio and within the group, and which interact."""
    build.group_tables("interactions", keys)
    return metadata.by_group(build, "importance", keys)


def breakdowns(build: "Build", keys: list[str]) -> dict[str, Metadata]:
    """Each feature's mean effect by category, flag or quartile."""
    return metadata.by_group(build, "breakdowns", keys)


def relativities(build: "Build", keys: list[str]) -> dict[str, Metadata]:
    """Rating factors against a base level, with 95% intervals."""
    return metadata.by_group(build, "relativities", keys)


def tariff(build: "Build") -> Metadata:
    """A base rate and multiplicative tables that follow the model, ready for a rating engine."""
    return {name: value for name, value in build.tariff.facts["summary"].items() if value is not None}


def database(build: "Build") -> Metadata:
    """The published DuckDB file: a whole release for one model, swapped in only if every check passes."""
    from shap_assets.pipeline.publishing import publish

    build.say(outcome := publish(build))
    return {"outcome": outcome, "path": dg.MetadataValue.path(build.project.database_path)}


def report(build: "Build") -> Metadata:
    """One HTML file on the live release, and its MLflow run if the project file asks for one."""
    from shap_assets.present.delivery import deliver

    deliver(build.project, build.say)
    return {"path": dg.MetadataValue.path(build.project.report_path)}


UPSTREAM: dict[Callable[..., Any], list[Callable[..., Any]]] = {
    policies: [],
    peer_groups: [policies],
    model: [policies],
    refits: [model],
    shap_values: [model, peer_groups],
    importance: [shap_values],
    breakdowns: [shap_values],
    relativities: [shap_values, refits],
    tariff: [shap_values],
    database: [importance, breakdowns, relativities, tariff],
    report: [database],
}


def build_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # backfill policies
        return [_asset(graph, step, upstream) for step, upstream in UPSTREAM.items()]


def _asset(graph: Graph, step: Callable[..., Any], upstream: list[Callable[..., Any]]) -> dg.AssetsDefinition:
    partitioned = step.__name__ in PARTITIONED

    @dg.asset(
        key=graph.key(step.__name__),
        deps=[graph.key(other.__name__) for other in upstream],
        description=step.__doc__,
        group_name=graph.project.name,
        required_resource_keys={graph.resource_key},
        partitions_def=dg.DynamicPartitionsDefinition(name=graph.partitions_name) if partitioned else None,
        backfill_policy=dg.BackfillPolicy.single_run() if partitioned else None,
    )
    def asset(context: dg.AssetExecutionContext) -> None:
        with plain_failure():
            if not partitioned:
                context.add_asset_metadata(step(graph.build(context)))
                return
            for key, described in step(graph.build(context), list(context.partition_keys)).items():
                context.add_asset_metadata(described, partition_key=key)

    return asset
