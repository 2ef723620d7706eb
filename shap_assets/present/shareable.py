"""A release's rows as exports may show them: with no observed figure of too few policyholders."""

from typing import Any

from shap_assets import sql
from shap_assets.present.scope import Scope
from shap_assets.reading.values import MISSING_LEVEL

type Record = dict[str, Any]

OBSERVED = ("n_claims", "weight", "actual", "predicted", "fitted")


def blanked(row: Record, columns: tuple[str, ...] = OBSERVED) -> Record:
    return row | dict.fromkeys(columns) if row["suppressed"] else row


def _enough(db: sql.Connection) -> str:
    return f"count(DISTINCT b.__unit) >= {sql.scalar(db, 'SELECT min_level_policies FROM release')}"


def tariff_rows(db: sql.Connection) -> list[Record]:
    rows = sql.records(db, "FROM tariff")
    if sql.scalar(db, "SELECT format_version FROM release") == 1:  # which suppressed nothing in the tariff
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
    with Scope(db) as scope:
        scope.recount_policyholders()
        query = f"FROM {scope[table]} WHERE peer_group = ? AND NOT suppressed ORDER BY feature, level_order"
        for row in sql.records(db, query, group):
            found.setdefault(row["feature"], []).append(row)
    return found
