"""Become Dagster's web server and daemon, for one or more projects."""

import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress

import yaml

from shap_assets.defs import event_log
from shap_assets.defs.automation import look_after
from shap_assets.defs.definitions import build_definitions
from shap_assets.defs.graph import Graph
from shap_assets.defs.home import SETTINGS, home
from shap_assets.defs.views import REPORTS_FILE
from shap_assets.errors import UserError
from shap_assets.graph.plan.whole import shape
from shap_assets.settings.location import PROJECT_VARIABLE, Location
from shap_assets.store.lock import Busy, exclusive

log = logging.getLogger(__name__)


def serve(projects: list[Location], port: int) -> None:
    if len({project.name for project in projects}) < len(projects):
        raise UserError("two of the projects have the same name: give each its own")
    for project in projects:
        build_definitions(project.file)
    folder, address = home(projects[0]), f"http://127.0.0.1:{port}"
    # The home may be older than this version, or have been moved.
    (folder / SETTINGS.name).write_text(SETTINGS.read_text() + yaml.safe_dump(event_log.settings(folder)))
    reports = _serve_reports(projects, port + 1)
    (folder / REPORTS_FILE).unlink(missing_ok=True)
    if reports:
        (folder / REPORTS_FILE).write_text(reports)

    log.info("The Dagster UI is starting at %s. Ctrl-C stops it.", address)
    with event_log.open_instance(folder) as instance:
        for project in projects:
            log.info("%s:\n  assets   %s/asset-groups", project.name, address)
            log.info("  refresh  %s/jobs/refresh_%s", address, project.name)
            log.info("  results  %s", f"{reports}/{project.report_path.name}" if reports else project.report_path)
            with suppress(Busy), exclusive(project, wait=False):
                problem = look_after(instance, Graph(project, shape()), {})
                if problem:
                    log.warning("  It cannot refresh as it stands: %s", problem)

    environment = os.environ | {
        "DAGSTER_HOME": str(folder),
        "PYTHONWARNINGS": "ignore",
        PROJECT_VARIABLE: os.pathsep.join(str(project.file) for project in projects),
    }
    os.chdir(folder)
    # A script's background job ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    options = ["-m", "shap_assets.definitions", "--host", "127.0.0.1", "--port", str(port)]
    options += ["--log-level", "warning", "--code-server-log-level", "warning"]
    os.execve(sys.executable, [sys.executable, "-m", "dagster", "dev", *options], environment)


def _serve_reports(projects: list[Location], port: int) -> str | None:
    """Start a server that lasts as long as this process, and return its address if the port was free."""
    files = [str(project.report_path) for project in projects]
    command = [sys.executable, "-P", "-m", "shap_assets.defs.report_server", str(port), *files]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert server.stdout is not None
    return server.stdout.readline().strip() or None
