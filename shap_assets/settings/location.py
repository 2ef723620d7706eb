"""Where a project keeps its things. Reading a release needs no more, so a mistake elsewhere does not stop it."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shap_assets.errors import UserError

DEFAULT_FILE = "shap_assets.toml"
PROJECT_VARIABLE = "SHAP_ASSETS_PROJECT"
STATE_FOLDER = ".shap_assets"
NAME = r"^[A-Za-z][A-Za-z0-9_]{0,62}$"


@dataclass(frozen=True)
class Location:
    file: Path
    name: str
    database: str | None = None

    @property
    def folder(self) -> Path:
        return self.file.parent

    def resolve(self, path: str) -> Path:
        return self.folder / Path(path).expanduser()

    @property
    def database_path(self) -> Path:
        return self.resolve(self.database or f"{self.name}.duckdb")

    @property
    def report_path(self) -> Path:
        return self.folder / f"{self.name}-report.html"

    @property
    def state(self) -> Path:
        return self.folder / STATE_FOLDER / self.name

    @property
    def dagster_home(self) -> Path:
        return self.folder / STATE_FOLDER / ".dagster"


def project_file(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get(PROJECT_VARIABLE) or DEFAULT_FILE).resolve()


def project_text(file: Path) -> str:
    if not file.is_file():
        raise UserError(
            f"there is no project file at {file}: pass -p FILE, or draft one with `shap-assets init POLICIES`"
        )
    try:
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{file.name} is not UTF-8: save it with that encoding") from None


def top_settings(file: Path) -> dict[str, Any]:
    """The settings above the first section. A line with a mistake in it is passed over."""
    text = project_text(file)
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    settings: dict[str, Any] = {}
    for line in re.split(r"(?m)^\s*\[", text)[0].splitlines():
        with suppress(tomllib.TOMLDecodeError):
            settings |= tomllib.loads(line)
    return settings


def locate(given: str | Path | None = None) -> Location:
    file = project_file(given)
    settings = top_settings(file)
    name, database = settings.get("name"), settings.get("database")
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise UserError(f"{file.name}: name must start with a letter and hold only letters, digits and _, not {name!r}")
    return Location(file, name, database if isinstance(database, str) else None)
