"""What a page holds of each peer group."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from shap_assets.present.report import levels
from shap_assets.present.report.packing import joined, packed, shown, size
from shap_assets.present.scope import Scope

SUMMARY_SHARE = 0.6  # of the room, for all but the levels: past it, the smallest groups are left out
NAMES_SHARE = 0.3  # for the levels' names: past it, the features with the most are left out
SCRIPT_BYTES = 70  # of the tags around a group's figures


class _Part(NamedTuple):
    rows: str  # a FROM clause
    order: str
    columns: dict[str, str]


@dataclass(frozen=True)
class Embedded:
    groups: dict[str, str]  # JSON, for each group that there is room for
    columns: dict[str, list[str]]  # the names of the numbers in each table's rows
    features: list[dict[str, Any]]


def _parts(scope: Scope, handout: bool) -> dict[str, _Part]:
    """A hand-out has nothing that is measured from the whole book, and nothing of its tariff."""
    digits, by_feature = scope.rate_decimals, "JOIN (SELECT feature, position FROM features) USING (feature)"
    rates = {"actual": "actual", "model": "predicted", "q1": "actual_q1", "median": "actual_median", "q3": "actual_q3"}
    against_book = {"importance": "round(importance, 3)", "shap": "round(avg_impact, 6)"}
    parts = {
        "benchmarks": _Part(
            scope["benchmarks"],
            "period NULLS LAST",
            {"period": "period", "policies": "n_policies", "ratio": shown("actual / nullif(predicted, 0)", 2)}
            | {name: shown(column, digits) for name, column in (rates | {"pooled": "premium_over_limit"}).items()},
        ),
        "importance": _Part(
            f"{scope['importance']} {by_feature}",
            "rank_within",
            {"feature": "position", "within": "round(importance_within, 3)"} | ({} if handout else against_book),
        ),
        "interactions": _Part(
            f"""{scope["interactions"]} JOIN features a ON a.feature = feature_a
            JOIN features b ON b.feature = feature_b WHERE rank <= 200""",
            "rank",
            {"a": "a.position", "b": "b.position", "share": "round(share, 3)"}
            | {"size": "round(exp(mean_abs_interaction) - 1, 3)"},
        ),
        "changes": _Part(
            scope["rate_changes"],
            "period",
            {"period": "period", "before": "previous_period"}
            | {name: f"round({name}_pct, 1)" for name in ("total", "mix", "rate", "renewals")},
        ),
        "movements": _Part(
            f"{scope['movements']} {by_feature}",
            "period, position",
            {"period": "period", "feature": "position", "impact": "round(impact_pct, 1)", "time": "is_time"},
        ),
    }
    if handout:
        return parts
    return parts | {
        "quarters": _Part(  # without their least and greatest values, which are somebody's own
            f"breakdowns {by_feature} WHERE kind = 'numeric'",
            "position, level NOT LIKE 'Q%', level",
            {"feature": "position", "quarter": "coalesce(TRY_CAST(level[2] AS INTEGER), 0)", "policies": "n_policies"}
            | {"impact": shown("avg_impact_pct", 1)},
        ),
        "dislocation": _Part(
            """(SELECT *, CASE WHEN bool_or(NOT suppressed) OVER own THEN
                sum(proposed) OVER own / sum("current") OVER own - 1 END AS overall
            FROM dislocation WINDOW own AS (PARTITION BY peer_group))""",
            "band_order",
            {"low": "band_low", "high": "band_high", "policies": "n_policies", "overall": "round(overall, 3)"}
            | {"current": shown('"current"', 0), "proposed": shown("proposed", 0)},
        ),
    }


def embed(scope: Scope, keys: list[str], room: int, handout: bool = False) -> Embedded:
    """Pack as many of these groups, in order, as fit in `room` bytes."""
    scope.recount_policyholders()
    parts = _parts(scope, handout)
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    for name, part in parts.items():
        query = f"SELECT peer_group, {packed(part.columns.values(), part.order)} FROM {part.rows} GROUP BY peer_group"
        for key, rows in scope.db.execute(query).fetchall():
            tables[key][name] = rows
    kept, used = [], 0
    for key in keys:
        own = len(joined(tables[key])) + SCRIPT_BYTES
        if used + own > SUMMARY_SHARE * room:
            break
        kept.append(key)
        used += own
    features = levels.names(scope, handout)
    sizes, named = list(map(size, features)), []
    spare = NAMES_SHARE * room
    for position in sorted(range(len(features)), key=sizes.__getitem__):
        spare -= sizes[position]
        if spare > 0:
            named.append(position)
        else:
            features[position] |= {"levels": {}, "bands": {}}
    for key, position, fine, base, rows in levels.figures(scope, kept, named, room - used - size(features), handout):
        tables[key][f"{'bands' if fine else 'levels'} {position}"] = rows
        if base and not fine:
            tables[key][f"base {position}"] = str(base)
    columns = {name: list(part.columns) for name, part in parts.items()}
    columns["levels"] = columns["bands"] = list(levels.columns(scope, not handout))
    return Embedded({key: joined(tables[key]) for key in kept}, columns, features)
