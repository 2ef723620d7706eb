"""[target]: what is modelled."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from shap_assets.settings.data import Claims, Data
from shap_assets.settings.section import Section

TargetKind = Literal["rate_on_line", "frequency", "severity", "pure_premium", "premium", "risk_premium"]

# The keys that each kind needs: its numerator, then any denominator, then any other.
TARGET_KEYS: dict[str, tuple[str, ...]] = {
    "rate_on_line": ("premium", "limit"),
    "frequency": ("claims", "exposure"),
    "severity": ("amount", "claims"),
    "pure_premium": ("amount", "exposure"),
    "premium": ("premium",),
    "risk_premium": ("amount", "exposure", "claims"),
}
LISTED_KEYS = ("claims", "amount")  # what a [claims] listing supplies
IN_A_YEAR = {"years": 1, "months": 12, "weeks": 52, "days": 365.25}


def _column_or_one(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if value != 1 or value is True:
        raise ValueError(f"[target] exposure must name a column, or be 1 if every policy ran a year, not {value!r}")
    return 1


class Target(Section):
    kind: TargetKind
    premium: str | None = None
    limit: str | None = None
    claims: str | None = None
    exposure: Annotated[str | Literal[1] | None, BeforeValidator(_column_or_one)] = None
    amount: str | None = None
    cap: float | None = Field(default=None, gt=0)
    outlier_factor: float | None = Field(default=None, gt=1)
    exposure_unit: Literal["years", "months", "weeks", "days"] = "years"

    @property
    def columns(self) -> dict[str, str]:
        keys = ("premium", "limit", "claims", "exposure", "amount")
        return {key: getattr(self, key) for key in keys if isinstance(getattr(self, key), str)}

    @property
    def of_claims(self) -> bool:
        """Whether claims are modelled, rather than the price charged."""
        return "premium" not in TARGET_KEYS[self.kind]

    @property
    def of_amounts(self) -> bool:
        """Whether the cost of claims is modelled."""
        return "amount" in TARGET_KEYS[self.kind]

    @property
    def has_exposure(self) -> bool:
        return "exposure" in TARGET_KEYS[self.kind]

    def problems(self, data: Data, claims: Claims | None) -> Iterator[str]:
        needed = TARGET_KEYS[self.kind]
        given = [*self.columns, *(["exposure"] if self.exposure == 1 else [])]
        if claims:
            yield from self._listing_problems(data, claims)
        for key in needed:
            if key in given or (key == "exposure" and data.term) or (key in LISTED_KEYS and claims):
                continue
            otherwise = ", or a [claims] listing" if key in LISTED_KEYS else ", or 1" if key == "exposure" else ""
            yield f'[target] kind = "{self.kind}" needs the key {key}, naming a column{otherwise}'
        for key in given:
            if key not in needed and (self.kind, key) != ("pure_premium", "claims"):
                yield f'[target] {key} has no meaning for kind = "{self.kind}": remove it'
        if self.exposure_unit != "years" and "exposure" not in self.columns:
            yield "[target] exposure_unit describes the exposure column: name one, or remove it"
        if self.cap and not self.of_amounts:
            yield "[target] cap applies only to severity, pure premium and risk premium: remove it"
        if self.outlier_factor and self.of_claims:
            yield "[target] outlier_factor applies only to rate on line and premium: remove it"

    def _listing_problems(self, data: Data, claims: Claims) -> Iterator[str]:
        if not self.of_claims:
            yield f'[claims] has no meaning for kind = "{self.kind}": remove it'
        for key in LISTED_KEYS:
            if key in self.columns:
                yield f"[target] {key} comes from the [claims] listing: remove one or the other"
        if claims.date and len(data.term) != 2:
            yield '[claims] date needs each policy\'s first and last day, as in [data] term = ["inception", "expiry"]'
