"""Why this price: from the baseline or the peers to the model's figure, then to the actual one."""

from dataclasses import dataclass
from typing import Self

from shap_assets import sql
from shap_assets.comparing import PRICE_KINDS
from shap_assets.comparing.sides import Side
from shap_assets.comparing.standing import among, in_its_groups
from shap_assets.present.terminal import table
from shap_assets.present.wording import TERMS, Terms, ordinal, rate_format
from shap_assets.sql import Row

LOADED_ROWS = "Only the rows that say so include it"


@dataclass(frozen=True)
class Units:
    """How one release's rates and amounts are written."""

    kind: str
    loading: float
    baseline: float

    @classmethod
    def of(cls, db: sql.Connection) -> Self:
        return cls(*db.execute("SELECT target, loading, exp(baseline) FROM release").fetchall()[0])

    @property
    def terms(self) -> Terms:
        return TERMS[self.kind]

    @property
    def of_prices(self) -> bool:
        return self.kind in PRICE_KINDS

    @property
    def rate_is_money(self) -> bool:
        """Whether a policy's rate is its amount, so that one column serves for both."""
        return self.kind in ("premium", "severity")

    def rate(self, rate: float | None) -> str:
        if rate is None:
            return ""
        return (
            self.money(rate, self.baseline)
            if self.rate_is_money
            else format(rate, rate_format(self.kind, self.baseline))
        )

    def money(self, amount: float | None, like: float | None = None, sign: str = "") -> str:
        """Write an amount with as many decimals as suit `like`."""
        if amount is None:
            return ""
        digits = 3 if self.kind == "frequency" else 0 if abs(like or amount) >= 1000 else 2
        return f"{amount:{sign}z,.{digits}f}"

    def loading_note(self, where: str = "No figure here includes it") -> list[str]:
        if self.loading == 1:
            return []
        return [
            "",
            "Model and actual figures leave out any excess over the cap, and any recoveries.",
            f"The loading for those is ×{self.loading:.3f}. {where}.",
        ]


def percent(change: float | None) -> str:
    return "" if change is None else f"{change:+z,.1f}%"


def counted(side: Side) -> str:
    if side.kind == "policy":
        return f"policy {side.label}"
    return f"{side.label} ({'one policy' if side.is_one_policy else f'{side.n_policies:,} policies'})"


def waterfall_text(steps: list[Row], units: Units, start: str = "Baseline", tariff: Row | None = None) -> str:
    """Lay out the rows of explain_policy. `tariff` has a rate and an amount."""
    first = steps[0]["amount"]

    def level(label: str, step: Row) -> Row:
        return {"": label, "rate": units.rate(step["rate"]), "amount": units.money(step["amount"], first)}

    def move(label: str, step: Row) -> Row:
        change = units.money(step["impact_amount"], first, "+")
        return {"": f"  {label}", "effect": percent(step["impact_pct"]), "change": change}

    gap = steps[-1] if steps[-1]["feature"] == "(unexplained)" else None
    effects = steps[1 : -1 if gap else None]
    rows = [level(start, steps[0])]
    for step in effects:
        values = {"value": step["value"] or "(missing)", "peers": step.get("other_value") or ""}
        rows.append(level("", step) | move(step["feature"], step) | values)
    rows.append(level("Model", effects[-1]))
    if gap and units.of_prices:  # the gap between one policy's claims and its model is only chance
        rows.append(move("unexplained", gap))
    if gap:
        rows.append(level("Actual" if gap["rate"] else "Actual (no claims)", gap))
    if units.loading != 1:
        loaded = {key: effects[-1][key] and effects[-1][key] * units.loading for key in ("rate", "amount")}
        rows.append(level("Model, with the loading", loaded))
    if tariff:
        rows.append(level("Tariff" if units.loading == 1 else "Tariff, with the loading", tariff))

    headers = {"": "", "value": "value", **({"peers": "peers"} if "other_value" in steps[0] else {})}
    figures = {"effect": "effect", "change": "change", "rate": units.terms.rate, "amount": units.terms.amount}
    for column in ["rate"] if units.rate_is_money else ["change", "amount"] if first is None else []:
        del figures[column]
    shown = headers | figures
    cells = [[row.get(column, "") for column in shown] for row in rows]
    return table(list(shown.values()), cells, right=range(len(headers), len(shown)))


def policy_text(db: sql.Connection, policy: Side, steps: list[Row], peers: Side | None) -> str:
    units = Units.of(db)
    title = f"Policy {policy.label}" + (f", against {counted(peers)}" if peers else "")
    waterfall = waterfall_text(steps, units, "Peers, by the model" if peers else "Baseline")
    return "\n".join(
        [title, "", waterfall, *units.loading_note(LOADED_ROWS), "", _percentiles(db, policy, peers, units)]
    )


def _percentiles(db: sql.Connection, policy: Side, peers: Side | None, units: Units) -> str:
    groups = in_its_groups(db, policy)
    period = groups[0]["period"]
    if peers and not peers.is_one_policy:
        label = "the peers above" + (", in any period" if period else "")
        groups.append({"peer_group": label, "reason": None, **among(db, policy, peers)})

    # Most policies have no claims, so a rank by claims says nothing.
    ranked = {"actual": units.terms.rate} if units.of_prices else {}
    ranked["model"] = f"model's {units.terms.rate}"
    if units.kind == "rate_on_line":
        ranked["amount"] = units.terms.amount
    least = sql.scalar(db, "SELECT min_level_policies FROM release")

    def rank(group: Row, key: str) -> str:
        if group["reason"] or group["holders"] < least:
            return "too few"
        return ordinal(group[key])

    rows = [[group["peer_group"], f"{group['peers']:,}", *(rank(group, key) for key in ranked)] for group in groups]
    header = [f"Peer group, {period}" if period else "Peer group", "policies"]
    header += [f"{name}\npercentile" for name in ranked.values()]
    return table(header, rows, right=range(1, len(header))) + "\nThe 1st percentile is the lowest."
