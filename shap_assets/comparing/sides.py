"""A side of a comparison: one policy, a peer group, or the policies that meet a SQL condition."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from shap_assets import sql
from shap_assets.errors import UserError, suggestion


@dataclass(frozen=True)
class Side:
    label: str  # as the user gave it
    kind: Literal["policy", "group", "condition"]
    condition: str  # selects its rows from __book, so it also suits importance_for and the other macros
    n_policies: int

    @property
    def is_one_policy(self) -> bool:
        return self.n_policies == 1

    def columns(self, db: sql.Connection, *names: str) -> Any:
        """Some columns of its policies, as an Arrow table in the book's order."""
        selected = ", ".join(map(sql.ident, dict.fromkeys(names)))
        return db.sql(f"SELECT {selected} FROM __book WHERE {self.condition} ORDER BY __row").to_arrow_table()


def find_policy(db: sql.Connection, policy_id: object) -> Side:
    """Accept a policy's id and nothing else."""
    label = str(policy_id).strip()
    side = _as_policy(db, label)
    if side is None:
        raise UserError(f"there is no policy {label!r}: ids look like {_example_ids(db, label)}")
    return side


def find_side(db: sql.Connection, text: object) -> Side:
    """Accept a policy's id, a group's key or a condition. Refuse too few policyholders, unless it is one policy."""
    label = str(text).strip()
    groups = sql.records(db, "SELECT grp FROM __groups WHERE peer_group = ?", label)
    policy = _as_policy(db, label)
    if policy and groups:
        raise UserError(
            f"{label!r} is both a policy and a peer group: write policy_id = {sql.literal(label)} for the one, "
            "or the group's definition, from the table peer_groups, for the other"
        )
    if policy:
        return policy
    if groups:
        members = f"__row IN (SELECT __row FROM __membership WHERE grp = {groups[0]['grp']})"
        return _counted(db, label, "group", "true" if label == "all" else members)  # spares every query a join
    _check_condition(db, label)
    return _counted(db, label, "condition", sql.enclosed(label))


def _as_policy(db: sql.Connection, label: str) -> Side | None:
    found = sql.records(db, "SELECT __row FROM __book WHERE policy_id = ?", label)
    if found:
        return Side(label, "policy", f"__row = {found[0]['__row']}", 1)
    for row in sql.records(db, "FROM excluded_policies WHERE policy_id = ? LIMIT 1", label):
        raise UserError(f"policy {label!r} was excluded, at row {row['source_row']}: {row['reason']}")
    return None


def _counted(db: sql.Connection, label: str, kind: Literal["group", "condition"], condition: str) -> Side:
    with sql.user_sql(repr(label)):
        query = f"SELECT count(*), count(DISTINCT __unit) FROM __book WHERE {condition}"
        ((policies, holders),) = db.execute(query).fetchall()
    least = sql.scalar(db, "SELECT min_policies FROM release")
    if policies != 1 and holders < least:
        count = f"{policies:,} policies" + (f" of {holders:,} policyholders" if holders != policies else "")
        raise UserError(f"{label!r} has {count}, under the minimum of {least:,}: choose a wider group")
    return Side(label, kind, condition, policies)


def _check_condition(db: sql.Connection, label: str) -> None:
    """SQL takes any number for true, so a mistyped id such as 1042 would otherwise select the whole book."""
    try:
        sql.mentions(label, "it")
        with sql.user_sql("it"):
            types = db.sql(f"SELECT {sql.enclosed(label)} FROM __book").types
        if list(map(str, types)) == ["BOOLEAN"]:
            return
        cause = ""
    except UserError as error:
        looks_like_sql = re.search(r"[\s<>=(]", label)
        cause = f". As a condition, {str(error).partition(' Candidate bindings')[0]}" if looks_like_sql else ""
    keys = [key for (key,) in db.execute("SELECT peer_group FROM __groups ORDER BY grp").fetchall()]
    raise UserError(
        f"{label!r} is not a policy's id, a peer group's key{suggestion(label, keys)} or a SQL condition. "
        f"Ids look like {_example_ids(db, label)}, and keys like {keys[len(keys) // 2]}. "
        f"In a condition, text goes in single quotes{cause}"
    )


def _example_ids(db: sql.Connection, label: str) -> str:
    query = "SELECT policy_id FROM __book ORDER BY contains(lower(policy_id), lower(?)) DESC, policy_id LIMIT 3"
    return ", ".join(found for (found,) in db.execute(query, [label]).fetchall())
