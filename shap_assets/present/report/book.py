"""What the report says of the whole book, whichever group is chosen: tariff, quality, data and changes."""

import re
from collections import defaultdict
from typing import Any

from shap_assets import sql
from shap_assets.comparing import PRICE_KINDS
from shap_assets.present.report.levels import number_names
from shap_assets.present.scope import Scope
from shap_assets.present.wording import level_words
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.sql import Row

MOST_TARIFF_BYTES, ROW_BYTES = 3_000_000, 40  # past this, or the next, a table is left to the exports
MOST_GRID_CELLS = 2_500
CHECKS = {  # in the reader's words, where their own messages are an engineer's
    "shap_adds_up": "Every policy's effects add up to the model's own prediction",
    "agrees_with_shap": "On a sample, the effects agree with a second, independent calculation",
    "is_balanced": "Over the book, actual and expected are in balance: their ratio is {value:.2f}{typically}",
    "importance_sums_to_one": "In every peer group, the features' shares add up to 100%",
}
ITEMS = {
    "source": "In the source",
    "unmatched": "Matching no policy",
    "excluded": "Unusable, or on an excluded policy",
    "not_positive": "Nil claims and recoveries",
    "over_cap": "Above the cap",
    "modelled": "Modelled",
}


def tariff(scope: Scope) -> list[dict[str, Any]]:
    """Each table's factors and counts. Its observed figures are never on the page, so a thin cell can be."""
    sizes = sql.records(
        scope.db,
        """SELECT factor, feature_a, feature_b, count(*) AS n_rows,
            sum(strlen(level) + $3) AS bytes, feature_b IS NULL OR n_rows <= $2 AS readable,
            readable AND sum(bytes) FILTER (readable) OVER (ORDER BY bytes, factor) <= $1 AS fits
        FROM (SELECT *, row_number() OVER () AS place FROM tariff) GROUP BY 1, 2, 3 ORDER BY min(place)""",
        MOST_TARIFF_BYTES,
        MOST_GRID_CELLS,
        ROW_BYTES,
    )
    cells = defaultdict(list)
    query = """SELECT factor, level_a, level_b, n_policies, round(relativity, 3) AS selected,
        round(indicated, 3) AS indicated, round("current", 3) AS current, zone, is_base,
        coalesce(suppressed, n_policies < $2) AS thin
    FROM tariff WHERE factor IN (SELECT unnest($1)) ORDER BY level_order"""
    for row in sql.records(scope.db, query, [table["factor"] for table in sizes if table["fits"]], scope.minimum):
        cells[row["factor"]].append(row)
    kinds = {row["feature"]: row["kind"] for row in scope.features}

    def names(rows: list[Row], side: str, feature: str) -> dict[str, Any]:
        thin: dict[str, bool] = {}
        for row in rows:
            thin[row[side]] = thin.get(row[side], True) and row["thin"]
        if kinds[feature] != "numeric":
            return {label: level_words(label, kinds[feature]) for label in thin}
        words = number_names(list(thin.items()), feature in scope.whole_numbers, exact=True)
        return {label: name[0] for label, name in zip(thin, words, strict=True)}

    tables = []
    for table in sizes:
        rows, first, second = cells[table["factor"]], table["feature_a"], table["feature_b"]
        own: dict[str, Any] = {"features": [first, second] if second else [first], "size": table["n_rows"]}
        down = names(rows, "level_a", first)
        if rows and second:
            across = names(rows, "level_b", second)
            found = {(row["level_a"], row["level_b"]): [row["selected"], row["n_policies"]] for row in rows}
            grid = [[found.get((a, b)) for b in across] for a in down]
            own |= {"down": list(down.values()), "across": list(across.values()), "grid": grid}
        elif rows:
            ranged = [row for row in rows if row["level_a"] != MISSING_LEVEL]
            own["withheld"] = kinds[first] == "numeric" and any(row["thin"] for row in ranged[:1] + ranged[-1:])
            figures = ("n_policies", "selected", "indicated", "current", "zone")
            own["rows"] = [[down[row["level_a"]], *map(row.get, figures), int(bool(row["is_base"]))] for row in rows]
        tables.append(own)
    return tables


def lift(scope: Scope) -> list[Row]:
    """The tenths follow one another in order of prediction, so their sizes say which policies each holds."""
    query = """
    WITH holdout AS (SELECT __unit, row_number() OVER (ORDER BY __log_predicted) AS place FROM __book WHERE __holdout),
    tenths AS (SELECT *, CAST(sum(n_policies) OVER (ORDER BY decile) AS BIGINT) AS last FROM lift)
    SELECT decile, n_policies AS policies,
        CASE WHEN count(DISTINCT __unit) >= $1 THEN round(actual, $2) END AS actual,
        CASE WHEN count(DISTINCT __unit) >= $1 THEN round(predicted, $2) END AS model
    FROM holdout ASOF JOIN tenths ON place <= last
    GROUP BY decile, n_policies, tenths.actual, predicted ORDER BY decile"""
    return sql.records(scope.db, query.replace("$2", str(scope.rate_decimals)), scope.minimum)


def double_lift(scope: Scope) -> list[Row]:
    figures = (
        f'CASE WHEN NOT suppressed THEN round("{name}", 3) END AS "{name}"'
        for name in ("actual", "current", "proposed")
    )
    return sql.records(
        scope.db, f"SELECT decile, n_policies AS policies, {', '.join(figures)} FROM double_lift ORDER BY 1"
    )


def metrics(scope: Scope) -> list[Row]:
    """A row for each split, and then for each period of the holdout."""
    query = """SELECT split, period, metric, CASE WHEN split = 'train' OR metric = 'n_policies'
            OR (SELECT count(DISTINCT __unit) FROM __book WHERE __holdout) >= ? THEN value END
        FROM (FROM model_metrics UNION ALL BY NAME FROM period_metrics WHERE split = 'holdout')
        WHERE metric <> 'deviance' ORDER BY period NULLS FIRST, split DESC"""
    rows: dict[tuple[str, int | None], Row] = {}
    for split, period, metric, value in scope.db.execute(query, [scope.minimum]).fetchall():
        rows.setdefault((split, period), {"split": split, "period": period})[metric] = value
    return list(rows.values())


def reconciliation(scope: Scope) -> tuple[list[Row], bool]:
    """The items, and whether the loading may be shown.

    A blank item could be found by subtraction, so one with too few policyholders is added to another.
    """
    rows = {row["item"]: row for row in sql.records(scope.db, "FROM reconciliation")}
    if not rows or rows["modelled"]["n_policyholders"] < scope.minimum:
        return [], not rows
    thin = [item for item, row in rows.items() if 0 < row["n_policyholders"] < scope.minimum]
    items = []
    for item, label in ITEMS.items():
        if item in rows and item not in thin:
            parts = [rows[name] for name in [item, *(thin if item == "modelled" else [])]]
            totals = {
                figure: None if parts[0][figure] is None else round(sum(part[figure] for part in parts), 2)
                for figure in ("n_claims", "amount")
            }
            items.append({"item": item, "label": label, "with": [ITEMS[part["item"]] for part in parts[1:]], **totals})
    loaded = [rows[item]["n_policyholders"] for item in ("not_positive", "over_cap")]
    return items, not any(0 < holders < scope.minimum for holders in loaded)


def exclusions(scope: Scope, table: str) -> list[tuple[str, int]]:
    return scope.db.execute(f"SELECT reason, count(*) FROM {table} GROUP BY 1 ORDER BY 2 DESC, 1").fetchall()


def checks(scope: Scope, passed: bool) -> list[str]:
    found = scope.db.execute("SELECT name, value, message FROM checks WHERE passed = ?", [passed]).fetchall()
    typically = " for a typical policy" if scope.release["target"] in PRICE_KINDS else ""
    return [
        CHECKS[name].format(value=value, typically=typically) if passed and name in CHECKS else message
        for name, value, message in found
    ]


def changes(scope: Scope) -> list[Row]:
    """Format 1 measured a factor's move from no figure that is on the page, so there only its feature is named."""
    rows = sql.records(scope.db, "FROM changes")
    if scope.release["format_version"] > 1:
        return rows
    moved = "\n".join(row["message"] for row in rows if row["subject"] == "relativities")
    names = [row["feature"] for row in scope.features if re.search(f"for {re.escape(row['feature'])} ", moved)]
    others = [row for row in rows if row["subject"] != "relativities"]
    return others + [{"message": f"The relativities of {name} moved", "earlier_release_id": None} for name in names]
