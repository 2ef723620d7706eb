"""[tariff]: the shape of the tariff, and what it is compared with."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from shap_assets.errors import suggestion
from shap_assets.settings.features import Features
from shap_assets.settings.section import Names, Section

Relativity = Annotated[float, Field(gt=0, strict=True)]
Basis = Literal["annual", "earned"]  # of a premium: for a whole year, or for the exposure


class Tariff(Section):
    max_bands: int = Field(default=12, ge=2, le=40)
    two_way_tables: int = Field(default=20, ge=0, le=40)
    current: str | None = None
    current_premium: str | None = None
    current_basis: Basis | None = None
    controls: Names = []
    overrides: dict[str, Annotated[dict[str, Relativity], Field(min_length=1)]] = {}

    def problems(self, features: Features, has_exposure: bool) -> Iterator[str]:
        kinds = features.kinds
        if self.current and self.current_premium:
            yield "[tariff] has both current and current_premium: keep one"
        if self.current_basis and not (self.current_premium and has_exposure):
            yield "[tariff] current_basis says how current_premium stands to the target's exposure, so it needs both"
        for setting, names in (("[tariff] controls", self.controls), ("[tariff.overrides]", list(self.overrides))):
            for name in names:
                if name not in kinds:
                    yield f"{setting} names {name!r}, which is not a feature{suggestion(name, list(kinds))}"
        for name in self.overrides:
            if name in self.controls:
                yield f"[tariff.overrides] names {name!r}, which is a control and so is never rated: keep one"
        if kinds and kinds.keys() <= set(self.controls):
            yield "[tariff] controls names every feature, which leaves nothing to rate on"
