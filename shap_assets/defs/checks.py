"""Asset checks. `database` runs the blocking ones again itself, since a backfill does not wait on them."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from shap_assets.defs.graph import Graph, plain_failure
from shap_assets.pipeline.checks import MODEL_CHECKS, Result, importance_sums_to_one
from shap_assets.store.releases import Releases


def no_sharp_changes(build: Any) -> Result:
    """Policy count, holdout quality, drivers and relativities are near those of the last release."""
    with Releases(build.project).open() as db:
        changes = [message for (message,) in db.execute("SELECT message FROM changes").fetchall()]
    for message in changes:
        build.say(f"Warning: {message}")
    return Result(not changes, len(changes), "; ".join(changes) or "Nothing moved sharply")


def build_checks(graph: Graph) -> list[dg.AssetChecksDefinition]:
    return [
        *(_check(graph, "model", check) for check in MODEL_CHECKS),
        _check(graph, "importance", importance_sums_to_one),
        _check(graph, "database", no_sharp_changes, blocking=False),
    ]


def _check(graph: Graph, asset: str, check: Callable[[Any], Result], blocking: bool = True) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=graph.key(asset),
        name=check.__name__,
        description=check.__doc__,
        blocking=blocking,
        required_resource_keys={graph.resource_key},
    )
    def run(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        with plain_failure():
            result = check(graph.build(context))
        return dg.AssetCheckResult(
            passed=bool(result.passed),
            severity=dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
            description=result.message,
            metadata={} if result.value is None else {"value": result.value},
        )

    return run
