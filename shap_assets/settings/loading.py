"""Read the project file, and put its mistakes into words."""

import tomllib
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from shap_assets.errors import UserError, suggestion
from shap_assets.settings.location import project_file, project_text
from shap_assets.settings.project import Project


def _describe(error: Any) -> str:
    *sections, key = [part for part in error["loc"] if isinstance(part, str)] or [""]
    place = f"[{'.'.join(sections)}] {key}" if sections else key
    if error["type"] == "extra_forbidden":
        owner: Any = Project.model_fields[sections[0]].annotation if sections else Project
        owner = next(iter(get_args(owner)), owner)  # an optional section
        return f"{place} is not a setting{suggestion(key, list(owner.model_fields))}"
    if error["type"] == "missing":
        return f"{place} is missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "string_pattern_mismatch":
        return f"{place} must start with a letter and hold only letters, digits and _, not {error['input']!r}"
    return f"{place}: {error['msg'].replace('Input', 'it', 1)}, not {error['input']!r}"


def parse_project(text: str, file: Path) -> Project:
    try:
        settings = tomllib.loads(text)
        for key in settings.keys() & {"file", "text"}:
            raise UserError(f"{file.name}: {key} is not a setting")
        return Project.model_validate({**settings, "file": file, "text": text})
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file.name} is not valid TOML: {error}") from None
    except ValidationError as error:
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise UserError(f"{file.name}: {_describe(first)}") from None


def load_project(given: str | Path | None = None) -> Project:
    file = project_file(given)
    return parse_project(project_text(file), file)
