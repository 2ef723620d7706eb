"""A release's rows as exports may show them: with no observed figure of too few policyholders."""

from typing import Any

from shap_assets import sql
from shap_assets.reading.values import MISSING_LEVEL

Record = dict[str, Any]

OBSERVED = ("n_claims", "weight", "actual", "predicted", "fitted")


def blanked(row: Record, columns: tuple[str, ...] = OBSERVED) -> Record:
    return row | dict.fromkeys(columns) if row["suppressed"] else row


def _counts_rows(db: sql.Connection) -> bool:
    """The first format suppressed by rows, not policyholders, and nothing in the tariff."""
    return sql.scalar(db, "SELECT format_version FROM release") == 1


def _enough(db: sql.Connection) -> str:
    return f"count(DISTINCT b.__unit) >= {sql.scalar(db, 'SELECT min_level_policies FROM release')}"


def tariff_rows(db: sql.Connection) -> list[Record]:
    rows = sql.records(db, "FROM tariff")
    if _counts_rows(db):
        query = (
            f"SELECT factor, level FROM policy_tariff JOIN __book b USING (policy_id) GROUP BY ALL HAVING {_enough(db)}"
        )
        shown = set(db.execute(query).fetchall())
        for row in rows:
            row["indicated"] = row["relativity"]
            row["suppressed"] = (row["factor"], row["level"]) not in shown
    return list(map(blanked, rows))


def zone_rows(db: sql.Connection, feature: str) -> list[Record]:
    """A zoned feature's table, with a row for each zone and for each level that an override takes out of one."""
    rows = sql.records(
        db,
        f"""WITH levels AS (SELECT *, coalesce('Zone ' || zone, level) AS label FROM tariff WHERE factor = $1),
        holders AS (
            SELECT l.zone, l.label, NOT {_enough(db)} AS suppressed
            FROM __book b
            JOIN levels l ON l.level = coalesce(CAST(b.{sql.ident(feature)} AS VARCHAR), '{MISSING_LEVEL}')
            GROUP BY l.zone, l.label
        )
        SELECT l.label AS level, l.zone, count(*) AS n_levels, sum(n_policies) AS n_policies, sum(weight) AS weight,
            weighted_avg(actual, weight) AS actual, weighted_avg(fitted, weight) AS fitted,
            exp(weighted_avg(ln(current), weight)) AS current, min(indicated) AS indicated,
            min(relativity) AS relativity, bool_or(is_base) AS is_base, bool_or(overridden) AS overridden,
            bool_or(h.suppressed) AS suppressed
        FROM levels l JOIN holders h ON h.label = l.label AND h.zone IS NOT DISTINCT FROM l.zone
        GROUP BY l.zone, l.label ORDER BY l.zone, l.label""",
        feature,
    )
    return list(map(blanked, rows))


def model_levels(db: sql.Connection, group: str, table: str = "relativities") -> dict[str, list[Record]]:
    """Each feature's rows of `relativities` or `curves`, less the suppressed, whose label may be one client's value."""
    found: dict[str, list[Record]] = {}
    for row in sql.records(
        db, f"FROM {table} WHERE peer_group = ? AND NOT suppressed ORDER BY feature, level_order", group
    ):
        found.setdefault(row["feature"], []).append(row)
    if _counts_rows(db):
        for feature, rows in found.items():
            shown = _levels_with_enough(db, group, feature)
            rows[:] = [row for row in rows if row["level"] in shown]
    return found


def _levels_with_enough(db: sql.Connection, group: str, feature: str) -> set[str]:
    x = f"b.{sql.ident(feature)}"
    inside = f"r.level = coalesce(CAST({x} AS VARCHAR), '{MISSING_LEVEL}')"
    if sql.scalar(db, "SELECT kind FROM features WHERE feature = ?", feature) == "numeric":
        inside = f"""CASE WHEN r.level = '{MISSING_LEVEL}' THEN {x} IS NULL
            ELSE {x} > coalesce(r.band_low, '-inf') AND {x} <= coalesce(r.band_high, 'inf') END"""
    query = f"""SELECT r.level FROM peer_group_members m JOIN __book b USING (policy_id) JOIN relativities r ON {inside}
        WHERE m.peer_group = $1 AND r.peer_group = $1 AND r.feature = $2 GROUP BY r.level HAVING {_enough(db)}"""
    return {level for (level,) in db.execute(query, [group, feature]).fetchall()}
