"""[peer_groups] and [relativities]: for whom the factor tables are made, and on which levels."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from shap_assets.settings.section import Names, Section, as_list


class PeerGroups(Section):
    by: Annotated[list[Names], BeforeValidator(as_list)] = []
    named: dict[str, str] = {}
    min_policies: int = Field(default=30, ge=1)
    min_level_policies: int = Field(default=10, ge=1)

    def problems(self) -> Iterator[str]:
        for name in self.named:
            if name in ("all", "holdout") or not name.replace("_", "").replace("-", "").replace(" ", "").isalnum():
                yield (
                    f"[peer_groups.named] cannot use the name {name!r}: use letters, digits, spaces, - and _, "
                    "and neither all nor holdout"
                )
        if [] in self.by:
            yield "[peer_groups] by has an empty list: remove it"


class Relativities(Section):
    bins: int = Field(default=5, ge=2, le=100)
    refits: int = Field(default=64, ge=0, le=200)
    base: dict[str, str | bool | int | float] = {}
    bands: dict[str, Annotated[list[float], Field(min_length=1, max_length=200)]] = {}

    def problems(self) -> Iterator[str]:
        if self.refits in (1, 2):
            yield "[relativities] refits must be 0, for no intervals, or at least 3"
