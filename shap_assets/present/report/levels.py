"""Each feature's levels and fine bands in each group: their figures, and their names."""

from collections import defaultdict
from typing import Any

from shap_assets.present.report.packing import packed, shown
from shap_assets.present.scope import Scope
from shap_assets.present.wording import band_words, bounds_of, level_words, spelt
from shap_assets.reading.values import MISSING_LEVEL as MISSING

LEAST_ROW_BYTES = 8  # by which to tell, before packing them, the features that cannot fit
SMALL_FEATURE = 100  # rows: up to here, a feature's size does not count against its place on the page


def columns(scope: Scope, against_book: bool) -> dict[str, str]:
    """What the page holds of a level."""
    return {
        "level": "level_order",
        "policies": "n_policies",
        "relativity": shown("relativity", 3),
        "actual": shown("actual", scope.rate_decimals),
        "model": shown("predicted", scope.rate_decimals),
        "ratio": shown("actual / nullif(predicted, 0)", 2),
        "low": shown("ci_low", 3),
        "high": shown("ci_high", 3),
        "impact": shown("avg_impact_pct", 1) if against_book else "NULL",
        "weight": shown("weight", 1) if scope.terms.weight != "policies" else "NULL",
        "claims": shown("n_claims", 1) if scope.terms.weight == "exposure" else "NULL",
        "frequency": shown("frequency_relativity", 3),
        "severity": shown("severity_relativity", 3),
    }


def _all_levels(scope: Scope) -> str:
    return f"""(SELECT false AS fine, * FROM {scope["relativities"]}
        UNION ALL BY NAME SELECT true AS fine, * FROM {scope["curves"]})"""


def figures(
    scope: Scope, groups: list[str], positions: list[int], room: int, handout: bool
) -> list[tuple[str, int, bool, int | None, str]]:
    """Return the group, the feature's position, whether the bands are fine, the base level, and the rows as JSON.

    A feature is on the page whole or not at all. The book's come first, and then each group's strongest, while
    they fit in `room` bytes. Neighbouring thin levels of a number become one row with no level, since their place
    would give a value away. So do a hand-out's thin categories.
    """
    query = f"""
    WITH levels AS NOT MATERIALIZED {_all_levels(scope)},
    wanted AS (
        SELECT peer_group, feature, position, kind, n_rows, row_number() OVER (
            ORDER BY peer_group <> 'all', rank_within * greatest(n_rows, {SMALL_FEATURE}), n_policies DESC, peer_group,
                feature
        ) AS place
        FROM (SELECT peer_group, feature, count(*) AS n_rows FROM levels GROUP BY ALL)
        JOIN {scope["importance"]} USING (peer_group, feature) JOIN features USING (feature)
        WHERE peer_group IN (SELECT unnest($groups)) AND position IN (SELECT unnest($positions))
    ), likely AS (
        FROM wanted QUALIFY sum(n_rows) OVER (ORDER BY place) * {LEAST_ROW_BYTES} <= {room}
    ), marked AS (
        SELECT *, suppressed AND CASE WHEN kind = 'numeric' THEN level <> '{MISSING}' ELSE {handout} END AS pooled,
            CASE WHEN kind = 'numeric' THEN
                count(*) FILTER (NOT suppressed) OVER (PARTITION BY place, fine ORDER BY level_order)
            END AS run
        FROM levels JOIN likely USING (peer_group, feature)
        LEFT JOIN (SELECT peer_group, feature, level, avg_impact_pct FROM {scope["breakdowns"]} WHERE kind <> 'numeric')
            USING (peer_group, feature, level)
    ), pooled AS (
        SELECT *, level_order AS sort FROM marked WHERE NOT pooled
        UNION ALL BY NAME
        SELECT place, peer_group, position, fine, true AS suppressed, sum(n_policies) AS n_policies,
            min(level_order) AS sort
        FROM marked WHERE pooled GROUP BY place, peer_group, position, fine, run
    )
    SELECT peer_group, position, fine, max(level_order) FILTER (is_base AND NOT suppressed),
        {packed(columns(scope, not handout).values(), "sort")} AS packed
    FROM pooled GROUP BY place, peer_group, position, fine
    QUALIFY sum(strlen(packed) + 40) OVER (ORDER BY place) <= {room}
    ORDER BY place, fine"""
    return scope.db.execute(query, {"groups": groups, "positions": positions}).fetchall()


def names(scope: Scope, handout: bool) -> list[dict[str, Any]]:
    """Each feature with the names of its levels and fine bands, by their order."""
    query = f"""SELECT feature, fine, level_order, level, bool_and(suppressed) FROM {_all_levels(scope)}
        {"" if handout else "WHERE peer_group = 'all'"} GROUP BY ALL ORDER BY level_order"""
    found = defaultdict(list)
    for feature, fine, *level in scope.db.execute(query).fetchall():
        found[feature, fine].append(level)

    def named(feature: str, kind: str, fine: bool) -> dict[int, Any]:
        levels = found[feature, fine]
        if kind == "numeric":
            words = number_names([(label, thin) for _, label, thin in levels], feature in scope.whole_numbers)
            own = zip(levels, words, strict=True)
            return {order: name for (order, label, thin), name in own if not thin or label == MISSING}
        return {order: [level_words(label, kind)] for order, label, thin in levels if not (thin and handout)}

    return [
        {"name": name, "kind": kind, "levels": named(name, kind, False), "bands": named(name, kind, True)}
        for name, kind in ((row["feature"], row["kind"]) for row in scope.features)
    ]


def number_names(levels: list[tuple[str, bool]], whole: bool, exact: bool = False) -> list[list[Any]]:
    """Name a number's levels, given each one's label and whether it is thin. A name is [words, upper end, is a band].

    The edge between a thin tail and the rest may be somebody's own extreme, so it is left unsaid.
    """
    ranged = [at for at, (label, _) in enumerate(levels) if label != MISSING]
    solid = [at for at in ranged if not levels[at][1]]
    inner = {at: levels[at][0] for at in ranged if solid and solid[0] <= at <= solid[-1]}
    ends = {at: bounds_of(label) or (float(label),) for at, label in inner.items()}
    words = spelt((end for own in ends.values() for end in own if end is not None), exact)
    below = [at for at in ranged if not solid or at < solid[0]]
    above = [at for at in ranged if solid and at > solid[-1]]
    tails = {
        at: tail + (f" ({place} of {len(own)})" if len(own) > 1 else "")
        for tail, own in (("lowest values" if solid else "values", below), ("highest values", above))
        for place, at in enumerate(own, 1)
    }

    def name(at: int) -> list[Any]:
        if at not in ends:
            return [tails.get(at, MISSING)]
        low, high = ends[at][0], ends[at][-1]
        if low is not None and low == high:
            return [words[low], words[low], False]
        thin_below, thin_above = at == solid[0] != ranged[0], at == solid[-1] != ranged[-1]
        low, high = None if thin_below else low, None if thin_above else high
        but = " and ".join(["lowest"] * thin_below + ["highest"] * thin_above)
        edge = None if high is None else words[high]
        return [band_words(low, high, words, whole) + (f", but for the {but}" if but else ""), edge, True]

    return [name(at) for at in range(len(levels))]
