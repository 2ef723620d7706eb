"""A step: a function, and the arguments that are all it may see.

Its cache key, its place in Dagster's graph, its versions and the tables that it publishes all follow from that.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_type_hints

import pyarrow as pa

from shap_assets.graph.code import code_version
from shap_assets.store.schema import TABLES, published_name


@dataclass(frozen=True, eq=False)
class Step[Result]:
    name: str
    function: Callable[..., Result]
    arguments: dict[str, Any]  # plain values, settings, other steps, or parts of them
    asset: str  # the Dagster asset that shows it. The asset's own step has its name
    about: str | None = None  # describes the asset, in place of the function's docstring
    done: str | None = None  # what to log once it has run
    by_group: bool = False  # whether its asset has a partition for each peer group
    volatile: bool = False  # it reads what no argument stands for, so it runs every time
    check: Literal["blocking", "warning"] | None = None

    def part(self, field: str | None = None) -> Part:
        return Part(self, field)

    @property
    def upstream(self) -> list[Step]:
        given = (value.step if isinstance(value, Part) else value for value in self.arguments.values())
        return [value for value in given if isinstance(value, Step)]

    @property
    def code_version(self) -> str:
        return code_version(self.function.__module__)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The type of each field of the result. One named `book` holds further columns of every policy."""
        result = get_type_hints(self.function)["return"]
        return get_type_hints(result) if is_dataclass(result) else {}

    @cached_property
    def published(self) -> dict[str, str | None]:
        """Each declared table or view that the result holds, with its field; None if it is the whole result."""
        if get_type_hints(self.function)["return"] is pa.Table:
            return {self.name: None} if self.name in TABLES else {}
        names = {field: published_name(field) for field in self.fields if field != "book"}
        return {
            name: field
            for field, name in names.items()
            if name in TABLES and self.fields[field] is (str if TABLES[name].view else pa.Table)
        }


@dataclass(frozen=True)
class Part:
    """One field of a step's result, or some of its columns. A step that takes it ignores changes to the rest."""

    step: Step
    field: str | None
    names: tuple[str, ...] | None = None

    def columns(self, *names: str) -> Part:
        """Keep those of these columns that the table has."""
        return replace(self, names=tuple(dict.fromkeys(names)))


@dataclass(frozen=True)
class Unkeyed:
    """An argument that says where or how to work, and cannot change the result."""

    value: Any


def step[Result](
    name: str,
    function: Callable[..., Result],
    /,
    *,
    asset: str | None = None,
    about: str | None = None,
    done: str | None = None,
    by_group: bool = False,
    volatile: bool = False,
    **arguments: Any,
) -> Step[Result]:
    """Declare a step. With no `asset`, it is an asset itself."""
    return Step(name, function, arguments, asset or name, about, done, by_group, volatile)


def check[Result](
    function: Callable[..., Result], /, *, asset: str, blocking: bool = True, **arguments: Any
) -> Step[Result]:
    """Declare a check on an asset. A blocking one that fails stops the release."""
    return Step(function.__name__, function, arguments, asset, check="blocking" if blocking else "warning")


def in_order(steps: Iterable[Step]) -> list[Step]:
    """List these steps and all that they need, each after its own inputs."""
    listed: dict[Step, None] = {}

    def visit(own: Step) -> None:
        if own not in listed:
            for other in own.upstream:
                visit(other)
            listed[own] = None

    for wanted in steps:
        visit(wanted)
    return list(listed)
