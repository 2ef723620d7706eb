"""One refresh of a project: its view of the inputs, and what it has built from them."""

import logging
from collections import Counter
from functools import cached_property
from typing import Any

from shap_assets.fingerprints import fingerprint
from shap_assets.graph.assets import Asset, assets_of, release_code_version
from shap_assets.graph.plan.inputs import plan_inputs
from shap_assets.graph.plan.portfolio import plan_portfolio
from shap_assets.graph.run import Run
from shap_assets.graph.step import Step
from shap_assets.portfolio.peer_groups import Groups
from shap_assets.settings.project import Project
from shap_assets.store.releases import Releases
from shap_assets.verdict import Verdict

log = logging.getLogger(__name__)


class Refresh:
    """Use only while holding the project's lock."""

    def __init__(self, project: Project) -> None:
        self.project, self.releases = project, Releases(project.location)
        self.run = Run(project.location.state / "work")
        self.inputs = plan_inputs(project)
        self.portfolio = plan_portfolio(project, self.inputs)

    @cached_property
    def steps(self) -> dict[str, Step]:
        from shap_assets.graph.plan.whole import plan  # XGBoost and numba load only if there is work to do

        return plan(self.project)

    @cached_property
    def assets(self) -> dict[str, Asset]:
        return assets_of(self.steps.values())

    @property
    def groups(self) -> Groups:
        return self.run.result(self.portfolio.groups)

    @property
    def data_fingerprint(self) -> str:
        return self.run.value(self.inputs.source.part("fingerprint"))

    @cached_property
    def inputs_fingerprint(self) -> str:
        """Changes with the data, the settings and the user's other files. A rollback holds until it does."""
        operational = {"schedule", "timezone", "storage", "compute", "mlflow"}
        settings = self.project.model_dump(exclude=operational, exclude_defaults=True)
        files = [self.run.result(step) for step in (self.inputs.claims, self.inputs.rates_in_force) if step]
        others = [file.fingerprint for file in files if file]
        others += [self.run.entry(step).version for step in self.portfolio if step.volatile]
        return fingerprint(self.data_fingerprint, settings, self.run.result(self.inputs.model_file), others or None)

    @property
    def code_fingerprint(self) -> str:
        """Changes with all else that bears on a release."""
        return fingerprint(release_code_version(), self.project.timezone)

    def nothing_to_publish(self) -> str | None:
        """Say why the live release should stay, if it should."""
        live = self.releases.settle()
        if live is None:
            return None
        if self.releases.held(self.inputs_fingerprint):
            return f"Holding {live['release_id']} until the inputs change, or `shap-assets rollback --lift`"
        if (live["inputs_fingerprint"], live["code_fingerprint"]) == (self.inputs_fingerprint, self.code_fingerprint):
            return f"Nothing has changed since release {live['release_id']}"
        return None

    def summarise(self) -> None:
        groups = self.groups.groups
        log.info("%s policies in %s peer groups", f"{groups['n_policies'][0].as_py():,}", f"{len(groups):,}")
        excluded = self.run.value(self.portfolio.policies.part("excluded_policies"))
        for reason, count in Counter(excluded["reason"].to_pylist()).most_common():
            log.info("  excluded %s: %s", f"{count:,}", reason)

    def _own(self, asset: str) -> list[Step]:
        return [step for step in self.steps.values() if step.asset == asset and not step.check]

    def build(self, asset: str) -> None:
        """Work out an asset, and the whole of each that it depends on."""
        if not self.has_built(asset):
            for other in self.assets[asset].upstream:
                self.build(other)
            for step in self._own(asset):
                self.run.entry(step)

    def has_built(self, asset: str) -> bool:
        own = self._own(asset)
        return bool(own) and all(step.name in self.run.entries for step in own)

    def data_version(self, asset: str) -> str:
        return fingerprint([self.run.entry(step).version for step in self._own(asset)])[:12]

    def facts(self, asset: str) -> dict[str, Any]:
        """The single figures among an asset's results, and the length of any table named `rows`."""
        facts = {}
        for step in reversed(self._own(asset)):  # where two name the same fact, the first one's stands
            description = self.run.entry(step).description
            fields = description.get("fields", {}) if isinstance(description, dict) else {}
            for name, value in fields.items():
                if name == "rows" and value:
                    facts[name] = value["rows"]
                elif isinstance(value, int | float | str) and name not in step.published:
                    facts[name] = value
        return facts

    def contents(self, asset: str) -> dict[str, Any]:
        """The rows of each table that an asset publishes, and the SQL of each view."""
        return {
            name: self.run.value(step.part(field))
            for step in self._own(asset)
            for name, field in step.published.items()
        }

    def verdict(self, check: str) -> Verdict:
        return self.run.result(self.steps[check])
