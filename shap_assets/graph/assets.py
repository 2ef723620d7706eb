"""The assets that the steps add up to. Nothing about them is declared a second time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from inspect import getdoc

from shap_assets.fingerprints import fingerprint
from shap_assets.graph.code import code_version
from shap_assets.graph.step import Step

DATABASE, REPORT = "database", "report"
SHARP_CHANGES = "no_sharp_changes"


@dataclass(frozen=True)
class Asset:
    name: str
    description: str
    upstream: list[str]
    code_version: str
    by_group: bool
    tables: list[str]  # that it publishes
    checks: dict[str, tuple[str, bool]]  # each one's description, and whether it blocks a release


def release_code_version() -> str:
    """Changes with any code that bears on what a release holds."""
    return code_version("shap_assets.graph.publishing")


def _summary(step: Step) -> str:
    return " ".join((step.about or getdoc(step.function) or "").partition("\n\n")[0].split())


def _asset(name: str, own: list[Step]) -> Asset:
    steps = [step for step in own if not step.check]
    (chief,) = (step for step in steps if step.name == name)
    tables = [table for step in [chief, *steps] for table in step.published if not table.startswith("__")]
    return Asset(
        name=name,
        description=_summary(chief),
        upstream=sorted({other.asset for step in steps for other in step.upstream} - {name}),
        code_version=fingerprint(sorted({step.code_version for step in steps}))[:12],
        by_group=chief.by_group,
        tables=list(dict.fromkeys(tables)),
        checks={step.name: (_summary(step), step.check == "blocking") for step in own if step.check},
    )


def assets_of(steps: Iterable[Step]) -> dict[str, Asset]:
    """Each asset after those that it depends on, ending with the database that publishes them, and its report."""
    by_asset = defaultdict(list)
    for step in steps:
        by_asset[step.asset].append(step)
    assets = {name: _asset(name, own) for name, own in by_asset.items()}
    needed = {name for asset in assets.values() for name in asset.upstream}
    sharp = "The policy count, prices, drivers and relativities are near those of the last release."
    assets[DATABASE] = Asset(
        DATABASE,
        "The published DuckDB file: a whole release for one model, swapped in only if every check passes.",
        upstream=[name for name in assets if name not in needed],
        code_version=release_code_version(),
        by_group=False,
        tables=["release"],
        checks={SHARP_CHANGES: (sharp, False)},
    )
    assets[REPORT] = Asset(
        REPORT,
        "One HTML file on the live release, and its MLflow run if the project file asks for one.",
        upstream=[DATABASE],
        code_version=code_version("shap_assets.present.report"),
        by_group=False,
        tables=[],
        checks={},
    )
    order = TopologicalSorter({name: asset.upstream for name, asset in assets.items()}).static_order()
    return {name: assets[name] for name in order}
