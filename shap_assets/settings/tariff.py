"""[tariff]: the shape of the tariff, and what it is compared with."""

from collections.abc import Iterator

from pydantic import Field

from shap_assets.settings.features import Features
from shap_assets.settings.section import Names, Section


class Tariff(Section):
    max_bands: int = Field(default=12, ge=2, le=12)
    two_way_tables: int = Field(default=6, ge=0, le=20)
    current: str | None = None
    current_premium: str | None = None
    controls: Names = []

    def problems(self, features: Features) -> Iterator[str]:
        if self.current and self.current_premium:
            yield "[tariff] has both current and current_premium: keep one"
        for name in self.controls:
            if name not in features.kinds:
                yield f"[tariff] controls names {name!r}, which is not a feature"
