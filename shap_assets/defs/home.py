"""The Dagster home that a folder's commands share. Run as a module, it records a project's live release there."""

import json
import os
import shutil
import sys
from pathlib import Path

import dagster as dg

from shap_assets.defs import partitions
from shap_assets.defs.event_log import open_instance
from shap_assets.defs.figures import live_figures
from shap_assets.defs.graph import Graph
from shap_assets.defs.recording import record
from shap_assets.graph.assets import Asset
from shap_assets.settings.location import Location, locate
from shap_assets.store.files import atomic
from shap_assets.store.releases import Releases

SETTINGS = Path(__file__).with_name("dagster.yaml")


def home(project: Location) -> Path:
    folder = project.dagster_home
    if not folder.exists():
        try:
            with atomic(folder) as partial:  # a half-made instance would never open
                partial.mkdir()
                shutil.copy(SETTINGS, partial)
                dg.DagsterInstance.from_config(str(partial)).dispose()
        except OSError:
            if not folder.exists():  # else another project's command made it first
                raise
    return folder


def record_when_told(project: Location) -> None:
    """Get ready while the command that started this works, then record once it sends the assets, or `null`."""
    with open_instance(home(project)) as instance:
        instance.all_logs("")  # opens the log of events that belong to no run
        line = sys.stdin.readline()
        if not line:
            return
        assets = {name: Asset(**own) for name, own in (json.loads(line) or {}).items()}
        if not assets:
            from shap_assets.graph.plan.whole import shape

            assets = shape()
        graph = Graph(project, assets)
        with live_figures(Releases(project)) as live:
            if live:
                partitions.sync(instance, graph, live.groups)
                record(instance, graph, live, settled=True)


if __name__ == "__main__":
    record_when_told(locate(sys.argv[1]))
    os._exit(0)  # all is written, and the command is waiting
