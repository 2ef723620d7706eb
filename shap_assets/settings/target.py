"""[target]: what is modelled."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from shap_assets.settings.data import Claims, Data
from shap_assets.settings.section import Section

TargetKind = Literal["rate_on_line", "frequency", "severity", "pure_premium"]

# The keys that name each kind's numerator and denominator.
TARGET_KEYS: dict[str, tuple[str, str]] = {
    "rate_on_line": ("premium", "limit"),
    "frequency": ("claims", "exposure"),
    "severity": ("amount", "claims"),
    "pure_premium": ("amount", "exposure"),
}


class Target(Section):
    kind: TargetKind
    premium: str | None = None
    limit: str | None = None
    claims: str | None = None
    exposure: str | None = None
    amount: str | None = None
    cap: float | None = Field(default=None, gt=0)
    outlier_factor: float | None = Field(default=None, gt=1)

    @property
    def columns(self) -> dict[str, str]:
        keys = ("premium", "limit", "claims", "exposure", "amount")
        return {key: name for key in keys if (name := getattr(self, key)) is not None}

    def problems(self, data: Data, claims: Claims | None) -> Iterator[str]:
        for key in TARGET_KEYS[self.kind]:
            if key not in self.columns and not (key == "exposure" and data.term):
                yield f'[target] kind = "{self.kind}" needs the key {key}, naming a column'
        allowed = {*TARGET_KEYS[self.kind], *(["claims"] if self.kind == "pure_premium" else [])}
        for key in self.columns.keys() - allowed:
            yield f'[target] {key} has no meaning for kind = "{self.kind}": remove it'
        if self.cap and "amount" not in self.columns:
            yield "[target] cap applies only to severity and pure premium: remove it"
        if self.outlier_factor and self.kind != "rate_on_line":
            yield "[target] outlier_factor applies only to rate on line: remove it"
