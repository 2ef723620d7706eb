"""What workspace.yaml loads: the project in hand, or the demo if there is none."""

import os
from pathlib import Path

import dagster as dg

from shap_assets.defs.definitions import build_definitions
from shap_assets.onboarding.demo import write_demo
from shap_assets.settings.location import DEFAULT_FILE, PROJECT_VARIABLE


def _project_files() -> list[Path]:
    if named := os.environ.get(PROJECT_VARIABLE):
        return [Path(file) for file in named.split(os.pathsep)]
    return [Path(DEFAULT_FILE) if Path(DEFAULT_FILE).exists() else write_demo(Path("demo"))]


defs = dg.Definitions.merge(*map(build_definitions, _project_files()))
