"""Refresh a project, or roll it back, outside a Dagster run. Dagster's UI is then told what is live."""

import json
import logging
import subprocess
import sys
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shap_assets.errors import UserError
from shap_assets.graph.assets import Asset
from shap_assets.graph.refresh import Refresh
from shap_assets.present.delivery import deliver, write_report
from shap_assets.settings.loading import load_project
from shap_assets.settings.location import Location
from shap_assets.settings.project import Project
from shap_assets.store.lock import exclusive
from shap_assets.store.releases import Releases

log = logging.getLogger(__name__)


class _Recorder(AbstractContextManager):
    """A process that records the live release in Dagster. It starts early, as Dagster takes seconds to load."""

    def __init__(self, project: Location) -> None:
        self.project = project
        command = [sys.executable, "-P", "-W", "ignore", "-m", "shap_assets.defs.home", str(project.file)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def record(self, assets: dict[str, Asset] | None = None) -> None:
        told = json.dumps(assets and {name: asdict(asset) for name, asset in assets.items()})
        _, errors = self.process.communicate(told + "\n")
        if self.process.returncode:
            log.warning(
                "The release is live, but Dagster's UI could not be told: %s", errors.strip().rpartition("\n")[2]
            )
        else:
            _receipt(self.project).write_text(Releases(self.project).live() or "")

    def __exit__(self, *_: Any) -> None:
        self.process.__exit__(None, None, None)  # with its input closed, it ends without recording


def _receipt(project: Location) -> Path:
    """The file that names the release last recorded."""
    return project.dagster_home / f"{project.name}.recorded"


def refresh(project: Project) -> str:
    """Bring every table up to date and publish them. Returns the live release's id."""
    place = project.location
    with exclusive(place):
        work = Refresh(project)
        reason = work.nothing_to_publish()
        if reason:
            log.info("%s", reason)
            deliver(project)
            if not _receipt(place).exists() or _receipt(place).read_text() != work.releases.live():
                with _Recorder(place) as recorder:
                    recorder.record()
        else:
            work.summarise()  # most mistakes show here, before XGBoost or Dagster has loaded
            with _Recorder(place) as recorder:
                from shap_assets.graph.publishing import publish

                log.info("%s", publish(work))
                try:
                    deliver(project)
                    _warn_of_changes(work.releases)
                finally:
                    recorder.record(work.assets)
        return str(work.releases.live())


def _warn_of_changes(releases: Releases) -> None:
    with releases.open() as db:
        for (message,) in db.execute("SELECT message FROM changes SEMI JOIN release USING (release_id)").fetchall():
            log.warning("%s", message)


def rollback(project: Location, release_id: str | None = None) -> str:
    """Put a release back, by default the one before the live one, and hold it until the inputs change."""
    with exclusive(project), _Recorder(project) as recorder:
        inputs = None
        with suppress(UserError):  # a source that has gone, or a mistake in the settings, is no reason to refuse
            inputs = Refresh(load_project(project.file)).inputs_fingerprint
        release_id = Releases(project).rollback(release_id, inputs)
        log.info("Release %s is live until the inputs change, or `shap-assets rollback --lift`", release_id)
        try:
            write_report(project)
        finally:
            recorder.record()
    return release_id


def lift(project: Location) -> bool:
    """Let the next refresh publish again. Returns whether a rollback was being held."""
    with exclusive(project):
        return Releases(project).lift()
