"""A project's assets, and their names in Dagster."""

from dataclasses import dataclass, field

import dagster as dg

from shap_assets.graph.assets import Asset
from shap_assets.settings.location import Location


@dataclass(frozen=True)
class Graph:
    project: Location
    assets: dict[str, Asset]
    deps: list[dg.AssetKey] = field(default_factory=list)  # a team's own assets, above the source

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.project.name, asset])

    def upstream(self, asset: Asset) -> list[dg.AssetKey]:
        return [self.key(name) for name in asset.upstream] or self.deps

    @property
    def job_name(self) -> str:
        return f"refresh_{self.project.name}"

    @property
    def partitions_name(self) -> str:
        return f"{self.project.name}_peer_groups"

    @property
    def resource_key(self) -> str:
        return f"{self.project.name}_build"
