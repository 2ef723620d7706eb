"""[model]: how the model is trained, or where a team's own is."""

from collections.abc import Iterator
from math import isfinite
from typing import Any, Literal

from pydantic import Field, field_validator

from shap_assets.settings.section import Section

MAX_HOLDOUT = 0.9


class Model(Section):
    holdout: float | str = Field(default=0.2, union_mode="left_to_right")  # a share, or a SQL condition
    rounds: int | None = Field(default=None, ge=1)
    params: dict[str, Any] = {}
    monotone: dict[str, Literal[-1, 0, 1]] = {}
    path: str | None = None
    offset: bool | None = None
    missing: Literal[False] | float | None = None  # the number that stood for a missing value, or false if none did
    missing_label: str | None = None  # the label that a missing category was given
    new_labels: bool = False  # whether labels that a CatBoost model lacks are new to it, not misspelt

    @field_validator("missing", mode="plain")
    @classmethod
    def _number_or_false(cls, value: Any) -> Any:
        """Keep 0 apart from false."""
        if value is None or value is False:
            return value
        if value is True or not isinstance(value, int | float) or not isfinite(value):
            raise ValueError("must be a number, or false")
        return float(value)

    def problems(self) -> Iterator[str]:
        if not (self.holdout.strip() if isinstance(self.holdout, str) else 0 <= self.holdout <= MAX_HOLDOUT):
            yield f'[model] holdout must be a share from 0 to {MAX_HOLDOUT}, or a condition such as "year = 2026"'
        if self.path and self.offset is None:
            yield (
                "[model] path needs offset = true or false: was the model trained with an offset "
                "(base_margin, init_score or baseline)? Its file does not say"
            )
        if self.path and (self.params or self.monotone):
            yield "[model] path explains an existing model: remove params and monotone"
        for key in ("offset", "missing", "missing_label", "new_labels"):
            if getattr(self, key) is not Model.model_fields[key].default and not self.path:
                yield f"[model] {key} describes an existing model: give its path, or remove it"
        if self.params and not self.rounds and not self.path:
            yield "[model] params needs rounds too, since a model with set parameters is not tuned"
        for key in self.params.keys() & {"objective", "base_score", "monotone_constraints", "num_class"}:
            yield f"[model] params cannot set {key}: it follows from [target] and [model] monotone"
