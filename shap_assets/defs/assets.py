"""Each of the graph's assets and checks as Dagster's."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import dagster as dg

from shap_assets.defs.figures import built_figures, live_figures
from shap_assets.defs.graph import Graph
from shap_assets.defs.metadata import column_schema
from shap_assets.defs.records import DATA_VERSION
from shap_assets.defs.resource import Session
from shap_assets.defs.views import View, report_address, view_of
from shap_assets.graph.assets import DATABASE, REPORT, Asset
from shap_assets.graph.publishing import publish, refusal
from shap_assets.present.delivery import deliver
from shap_assets.verdict import Verdict

_KINDS = {
    "source": {"file"},
    "model": {"xgboost"},
    "refits": {"numpy"},
    "shap_values": {"python", "duckdb"},
    REPORT: {"html"},
}


def _session(graph: Graph, context: Any) -> Session:
    return getattr(context.resources, graph.resource_key).session


def build_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # backfill policies
        return [_asset(graph, asset) for asset in graph.assets.values()]


def _asset(graph: Graph, asset: Asset) -> dg.AssetsDefinition:
    @dg.asset(
        key=graph.key(asset.name),
        deps=graph.upstream(asset),
        description=asset.description,
        code_version=asset.code_version,
        kinds=_KINDS.get(asset.name, {"duckdb"}),
        metadata=column_schema(asset),
        group_name=graph.project.name,
        required_resource_keys={graph.resource_key},
        partitions_def=dg.DynamicPartitionsDefinition(name=graph.partitions_name) if asset.by_group else None,
        backfill_policy=dg.BackfillPolicy.single_run() if asset.by_group else None,
    )
    def materialise(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        session, keys = _session(graph, context), list(context.partition_keys) if asset.by_group else []
        with session.working(context.log), ExitStack() as closing:
            outcome = _work(session, asset)
            view = _view(session, asset, context, closing)
            for key, metadata in view.metadata(keys).items():
                context.add_asset_metadata(metadata | outcome, partition_key=key)
            return dg.MaterializeResult(data_version=dg.DataVersion(view.tags[DATA_VERSION]), tags=view.tags)

    return materialise


def _work(session: Session, asset: Asset) -> dict[str, str]:
    if asset.name == DATABASE:
        outcome = publish(session.refresh)
        session.idle = True  # from here on, the live release is the one to show
        return {"outcome": outcome}
    if asset.name == REPORT:
        deliver(session.refresh.project)
    elif not session.idle:
        session.refresh.build(asset.name)
    return {}


def _view(session: Session, asset: Asset, context: dg.AssetExecutionContext, closing: ExitStack) -> View:
    graph, refresh = session.graph, session.refresh
    live = closing.enter_context(live_figures(refresh.releases))
    report = report_address(context.instance, graph)
    if live and asset.name in live.versions and (asset.name == REPORT or session.idle):
        return View(graph, asset, live, report)
    refresh.build(asset.name)  # a release that a rollback holds may be older than this asset
    built = closing.enter_context(built_figures(refresh, [asset.name]))
    selected = context.run.asset_selection
    if not session.idle and (selected is None or graph.key(DATABASE) in selected):
        return View(graph, asset, built, report)  # this run publishes it, or marks it when it fails
    view = view_of(graph, asset, report, live, built)
    assert view is not None
    return view


def build_checks(graph: Graph) -> list[dg.AssetChecksDefinition]:
    """`database` runs the blocking checks again itself, since a backfill does not wait on them."""
    return [_check(graph, asset, name) for asset in graph.assets.values() for name in asset.checks]


def _check(graph: Graph, asset: Asset, name: str) -> dg.AssetChecksDefinition:
    description, blocking = asset.checks[name]

    @dg.asset_check(  # type: ignore[arg-type]  # a check may yield its result
        asset=graph.key(asset.name),
        name=name,
        description=description,
        blocking=blocking,
        required_resource_keys={graph.resource_key},
    )
    def run(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        session = _session(graph, context)
        with session.working(context.log):
            verdict = _verdict(session, asset, name)
        result = dg.AssetCheckResult(
            passed=bool(verdict.passed),
            severity=dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
            description=verdict.message,
            metadata={} if verdict.value is None else {"value": verdict.value},
        )
        yield result
        if blocking and not verdict.passed:  # Dagster's own error would give only the check's name
            with session.working(context.log):
                raise refusal(name, verdict)

    return run


def _verdict(session: Session, asset: Asset, name: str) -> Verdict:
    if asset.name != DATABASE and not session.idle:
        session.refresh.build(asset.name)
        return session.refresh.verdict(name)
    with live_figures(session.refresh.releases) as live:
        return (live.verdicts if live else {}).get(name, Verdict(True, None, "No live release has had this check"))
