"""Pages to give to somebody: one group, or one policy against its peers, with nothing of any other."""

from collections.abc import Iterator
from contextlib import contextmanager

from shap_assets import sql
from shap_assets.comparing.sides import Side, find_policy, find_side
from shap_assets.comparing.standing import among
from shap_assets.errors import UserError
from shap_assets.factors.formulas import Formulas
from shap_assets.present.report.groups import embed
from shap_assets.present.report.pages import FRAME_BYTES, MOST_BYTES, about, described, render
from shap_assets.present.scope import Scope
from shap_assets.present.wording import group_words, level_words, spelt
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.sql import Row

OWN = "own"  # the one group's key on the page, since a condition may name other policies
FROM_MACROS = ("importance", "relativities", "curves", "breakdowns")
ONLY_STORED = ("interactions", "rate_changes", "movements")


def _group(db: sql.Connection, text: str) -> Side:
    side = find_side(db, text)
    if side.is_one_policy:
        raise UserError(
            f"{side.label!r} is one policy, and a hand-out shows others only as a group: "
            "name a peer group or a condition, or use --policy for that policy's own hand-out"
        )
    return side


def _introduced(scope: Scope, side: Side) -> Row:
    """The side's name, and who is in it."""
    if side.kind == "group":
        definition = sql.scalar(scope.db, "SELECT definition FROM peer_groups WHERE peer_group = ?", side.label)
        return {"name": group_words(side.label), "about": about(scope, side.label, definition)}
    words = described(scope, side.label)
    return {"name": f"Policies where {words}" if words else "Selected policies", "about": ""}


@contextmanager
def _alone(db: sql.Connection, side: Side, tables: tuple[str, ...]) -> Iterator[Scope]:
    """A scope in which the side is the only group. Results that the release does not hold are worked out now."""
    scope, key = Scope(db), f"{sql.literal(OWN)} AS peer_group"
    members = f"SELECT 0 AS __grp, exp(__log_predicted) AS __predicted, * FROM __book WHERE {side.condition}"
    # benchmarks_for is this formula, but a release of format 1 lacks it, and has no curves.
    benchmarks = Formulas(scope.release["target"], scope.minimum, side.n_policies, []).query("benchmarks")
    queries = {"benchmarks": f"WITH __members AS ({members}) SELECT {key}, * FROM ({benchmarks})"}
    for table in tables:
        if side.kind == "group":
            queries[table] = f"SELECT * REPLACE ({key}) FROM {table} WHERE peer_group = {sql.literal(side.label)}"
        elif table in ONLY_STORED or (table == "curves" and scope.release["format_version"] == 1):
            queries[table] = f"FROM {table} LIMIT 0"
        else:
            found = f"SELECT {key}, * FROM {table}_for({side.condition})"
            queries[table] = f"FROM ({found}) UNION ALL BY NAME FROM (FROM {table} LIMIT 0)"
    scope.relations["members"] = f"(SELECT {key}, __row FROM __book WHERE {side.condition})"
    with scope:
        for table, query in queries.items():
            scope.relations[table] = scope.keep(table, query)
        yield scope


def render_group(db: sql.Connection, side: str) -> str:
    """A hand-out on a peer group, or on the policies that meet a condition."""
    group = _group(db, side)
    with _alone(db, group, FROM_MACROS + ONLY_STORED) as scope:
        embedded = embed(scope, [OWN], MOST_BYTES - FRAME_BYTES, handout=True)
        introduced = _introduced(scope, group)
        return render("group.html", scope, {"groups": [{"key": OWN, **introduced}]}, embedded, group=introduced)


def render_policy(db: sql.Connection, policy_id: str, peers: str) -> str:
    """A hand-out on one policy: why its price differs from its peers', and where it stands among them."""
    from shap_assets.comparing.waterfalls import from_peers  # which loads the model's library

    policy, group = find_policy(db, policy_id), _group(db, peers)
    steps = from_peers(db, policy, group)
    with _alone(db, group, ()) as scope:
        (own,) = sql.records(db, f"FROM __book WHERE {policy.condition}")
        values, standing = _beside_peers(scope, own, group), among(db, policy, group)
        figures = ("feature", "impact_pct", "rate", "amount")
        data = {
            "policy": policy.label,
            "featureCount": len(scope.features),
            "steps": [{name: step[name] for name in figures} | values.get(step["feature"], {}) for step in steps],
            "standing": {name: standing[name] for name in ("actual", "model", "amount")},
            "benchmarks": sql.records(db, _BENCHMARKS.format(scope["benchmarks"], digits=scope.rate_decimals)),
        }
        return render("policy.html", scope, data, peers=_introduced(scope, group), n_peers=group.n_policies)


_BENCHMARKS = """SELECT period, n_policies AS policies, round(actual / nullif(predicted, 0), 2) AS ratio,
    round(actual, {digits}) AS actual, round(predicted, {digits}) AS model, round(actual_q1, {digits}) AS q1,
    round(actual_median, {digits}) AS median, round(actual_q3, {digits}) AS q3
FROM {} ORDER BY period NULLS LAST"""


def _beside_peers(scope: Scope, own: Row, peers: Side) -> dict[str, Row]:
    """Each feature's value for the policy, and the peers' quartiles or the share of them with the same."""
    found = {}
    for feature in scope.features:
        name, kind = feature["feature"], feature["kind"]
        column, value = sql.ident(name), own[name]
        enough = f"count(DISTINCT __unit) FILTER ({column} IS NOT NULL) >= {scope.minimum}"
        middle = f"CASE WHEN {enough} THEN quantile_cont({column}, [0.25, 0.75]) END" if kind == "numeric" else "NULL"
        alike = f"avg(CAST({column} IS NOT DISTINCT FROM {sql.literal(value)} AS INTEGER))"
        query = f"SELECT {alike}, {middle} FROM __book WHERE {peers.condition}"
        ((same, quartiles),) = scope.db.execute(query).fetchall()
        if value is None:
            text = MISSING_LEVEL
        elif kind == "numeric":
            text = spelt([value], exact=float(value).is_integer())[value]
        else:
            text = level_words(str(value).lower() if kind == "boolean" else value, kind)
        theirs = f"{same:.0%} the same"
        if quartiles and quartiles[0] < quartiles[1]:
            low, high = map(round, quartiles) if name in scope.whole_numbers else quartiles
            words = spelt([low, high])
            theirs = f"middle half {words[low]} to {words[high]}"
        found[name] = {"value": text, "peers": theirs}
    return found
