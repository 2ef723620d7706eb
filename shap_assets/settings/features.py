"""[features]: what the model rates on."""

from collections.abc import Iterator
from typing import Literal, get_args

from shap_assets.settings.section import Names, Section

MAX_FEATURES = 500

FeatureKind = Literal["numeric", "categorical", "boolean"]


class Features(Section):
    numeric: Names = []
    categorical: Names = []
    boolean: Names = []
    expressions: dict[str, str] = {}

    @property
    def kinds(self) -> dict[str, FeatureKind]:
        """Every feature's kind, in the model's order. An expression is numeric unless listed otherwise."""
        listed = {name: kind for kind in get_args(FeatureKind) for name in getattr(self, kind)}
        return listed | {name: "numeric" for name in self.expressions if name not in listed}

    def problems(self) -> Iterator[str]:
        listed = [*self.numeric, *self.categorical, *self.boolean]
        if not self.kinds:
            yield "[features] is empty: list at least one column"
        if len(self.kinds) > MAX_FEATURES:
            yield f"[features] lists {len(self.kinds)} features and the limit is {MAX_FEATURES}: drop the weakest"
        for name in listed:
            if listed.count(name) > 1:
                yield f"[features] lists {name!r} twice: keep one"
