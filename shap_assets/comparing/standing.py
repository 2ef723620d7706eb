"""Where one policy stands among others: the percentiles of its actual rate, its modelled rate and its amount."""

from typing import Any

from shap_assets import sql
from shap_assets.comparing.sides import Side

_FIGURES = """SELECT __row, __unit, __period, __actual AS actual, __log_predicted AS model,
    round(__actual * __scale, 4) AS amount FROM __book"""
# A policy counts as half above itself and half below, as does any other with the same figure.
_RANKS = "count(*) AS peers, count(DISTINCT other.__unit) AS holders, " + ", ".join(
    f"CAST(least(greatest(round_even(avg(50 + 50 * sign(own.{name} - other.{name})), 0), 1), 99) AS INTEGER) AS {name}"
    for name in ("actual", "model", "amount")
)


def among(db: sql.Connection, policy: Side, peers: Side) -> dict[str, Any]:
    """Its standing among the peers of every period."""
    sides = f"({_FIGURES} WHERE {policy.condition}) own, ({_FIGURES} WHERE {peers.condition}) other"
    return sql.records(db, f"SELECT {_RANKS} FROM {sides}")[0]


def in_its_groups(db: sql.Connection, policy: Side) -> list[dict[str, Any]]:
    """Its standing in each of its peer groups, among the policies of its own period."""
    query = f"""SELECT peer_group, reason, any_value(own.__period) AS period, {_RANKS}
        FROM ({_FIGURES} WHERE {policy.condition}) own
        JOIN __membership mine ON mine.__row = own.__row
        JOIN __groups g ON g.grp = mine.grp
        JOIN __membership m ON m.grp = g.grp
        JOIN ({_FIGURES}) other ON other.__row = m.__row AND other.__period IS NOT DISTINCT FROM own.__period
        WHERE peer_group <> 'holdout'
        GROUP BY g.grp, peer_group, reason ORDER BY g.grp"""
    return sql.records(db, query)
