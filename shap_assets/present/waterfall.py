"""Why this price: from the baseline to the model's figure, then to the actual one."""

from typing import Any

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.present.terminal import table
from shap_assets.present.wording import TERMS, Terms, ordinal

_PEERS = """
WITH own AS (FROM __book WHERE policy_id = $1)
SELECT peer_group, reason, any_value(own.__period) AS period, count(*) AS peers,
    avg((1 + sign(own.__actual - b.__actual)) / 2) AS actual,
    avg((1 + sign(own.__log_predicted - b.__log_predicted)) / 2) AS predicted
FROM own
JOIN __membership mine ON mine.__row = own.__row
JOIN __groups g ON g.grp = mine.grp
JOIN __membership m ON m.grp = g.grp
JOIN __book b ON b.__row = m.__row AND b.__period IS NOT DISTINCT FROM own.__period
WHERE peer_group <> 'holdout'
GROUP BY g.grp, peer_group, reason ORDER BY g.grp
"""


def waterfall_text(steps: list[dict[str, Any]], terms: Terms) -> str:
    """Lay out the rows of explain_policy."""
    digits = 3 if terms.amount == "claims" else 0 if (steps[0]["amount"] or 0) >= 1000 else 2

    def money(amount: float | None, sign: str = "") -> str:
        return "" if amount is None else f"{amount:{sign}z,.{digits}f}"

    def level(label: str, step: dict[str, Any]) -> list[str]:
        return [label, "", "", "", format(step["rate"], terms.format), money(step["amount"])]

    def move(label: str, value: str, step: dict[str, Any]) -> list[str]:
        return [label, value, f"{step['impact_pct']:+z.1f}%", money(step["impact_amount"], "+")]

    gap = steps[-1] if steps[-1]["feature"] == "(unexplained)" else None
    effects = steps[1 : -1 if gap else None]
    rows = [level("Baseline", steps[0])]
    rows += [move(f"  {s['feature']}", s["value"] or "(missing)", s) + level("", s)[4:] for s in effects]
    rows.append(level("Model", effects[-1]))
    if gap:
        rows += [[*move("  unexplained", "", gap), "", ""], level("Actual", gap)]
    return table(["", "value", "effect", "change", terms.rate, terms.amount], rows, right=range(2, 6))


def describe_policy(db: sql.Connection, policy_id: str) -> str:
    if not (steps := sql.records(db, "FROM explain_policy(?)", policy_id)):
        raise UserError(_not_found(db, policy_id))
    terms = TERMS[sql.scalar(db, "SELECT target FROM release")]
    groups = sql.records(db, _PEERS, policy_id)
    least = sql.scalar(db, "SELECT min_level_policies FROM release")
    rows = [
        [group["peer_group"], f"{group['peers']:,}"]
        + [
            "too few"
            if group["reason"] or group["peers"] < least
            else ordinal(min(max(round(100 * group[key]), 1), 99))
            for key in ("actual", "predicted")
        ]
        for group in groups
    ]
    within = f", {groups[0]['period']}" if groups[0]["period"] else ""
    peers = table([f"Peer group{within}", "policies", "actual percentile", "model percentile"], rows, right=(1, 2, 3))
    return f"Policy {policy_id}\n\n{waterfall_text(steps, terms)}\n\n{peers}"


def _not_found(db: sql.Connection, policy_id: str) -> str:
    if excluded := sql.records(db, "FROM excluded_policies WHERE policy_id = ? LIMIT 1", policy_id):
        return f"policy {policy_id!r} was excluded, at row {excluded[0]['source_row']}: {excluded[0]['reason']}"
    query = "SELECT policy_id FROM policies ORDER BY contains(lower(policy_id), lower(?)) DESC, policy_id LIMIT 3"
    examples = [found for (found,) in db.execute(query, [policy_id]).fetchall()]
    return f"there is no policy {policy_id!r}: ids look like {', '.join(examples)}"
