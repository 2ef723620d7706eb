"""[model]: how the model is trained, or where a team's own is."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from shap_assets.settings.section import Section

MAX_HOLDOUT = 0.9


class Model(Section):
    holdout: float | str = Field(default=0.2, union_mode="left_to_right")  # a share, or a SQL condition
    rounds: int | None = Field(default=None, ge=1)
    params: dict[str, Any] = {}
    monotone: dict[str, Literal[-1, 0, 1]] = {}
    path: str | None = None
    offset: bool | None = None

    def problems(self) -> Iterator[str]:
        if not (self.holdout.strip() if isinstance(self.holdout, str) else 0 <= self.holdout <= MAX_HOLDOUT):
            yield f'[model] holdout must be a share from 0 to {MAX_HOLDOUT}, or a condition such as "year = 2026"'
        if self.path and self.offset is None:
            yield (
                "[model] path needs offset = true or false: was the model trained with an offset "
                "(base_margin, init_score or baseline)? Its file does not say"
            )
        if self.path and (self.rounds or self.params or self.monotone):
            yield "[model] path explains an existing model: remove rounds, params and monotone"
        if self.offset is not None and not self.path:
            yield "[model] offset describes an existing model: give its path, or remove it"
        if self.params and not self.rounds:
            yield "[model] params needs rounds too, since a model with set parameters is not tuned"
        for key in self.params.keys() & {"objective", "base_score", "monotone_constraints", "num_class"}:
            yield f"[model] params cannot set {key}: it follows from [target] and [model] monotone"
