"""Write the project file that `init` drafts."""

import json
import os
import re
from pathlib import Path
from typing import Any

from shap_assets.errors import UserError
from shap_assets.onboarding.guessing import Guess, guess_project
from shap_assets.reading.source import Source
from shap_assets.settings.data import Data
from shap_assets.settings.loading import parse_project, project_file

_READING = ("sheet", "table", "encoding", "decimal", "date_order")
_KINDS = {
    "rate_on_line": "premium / limit",
    "frequency": "claims / exposure",
    "severity": "amount / claims",
    "pure_premium": "amount / exposure",
}


def write_draft(source_path: str, given: str | None, options: dict[str, Any]) -> str:
    """Draft a project file, and return what to tell the user."""
    file = project_file(given)
    if file.exists():
        raise UserError(f"{file} exists, and init never overwrites: choose another name with -p FILE")
    reading = {key: options[key] for key in _READING if key in options}
    guess = guess_project(Source(Path.cwd(), Data(path=source_path, **reading)), options)

    stem = Path(source_path).stem if not re.search(r"[*?]", source_path) else ""
    name = re.sub(r"[^a-z0-9]+", "_", (file.stem if given else stem).lower()).strip("_")[:50]
    name = name if re.match("[a-z]", name) else f"book_{name}".strip("_")
    relative = os.path.relpath(Path(source_path).expanduser().absolute(), file.parent)
    text = _text(name, {"path": relative, **reading}, guess)
    parse_project(text, file)
    with file.open("x", encoding="utf-8") as stream:
        stream.write(text)

    target = ", ".join(f"{key} = {column}" for key, column in guess.target.items())
    lines = [
        f"Wrote {file.name}",
        f"  target: {target}",
        f"  id: {', '.join(guess.data.get('id', [])) or 'the row number'}",
    ]
    lines += [f"  {kind}: {', '.join(names)}" for kind, names in guess.features.items() if names]
    lines += [f"  peer groups by: {', '.join(guess.by) or 'nothing'}"]
    lines += [f"  left out {column}: {why}" for column, why in guess.left_out.items()]
    return "\n".join([*lines, f"Check it, then run: shap-assets refresh{f' -p {given}' if given else ''}"])


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and lists are TOML's too


def _text(name: str, data: dict[str, Any], guess: Guess) -> str:
    def settings(values: dict[str, Any], notes: dict[str, str]) -> list[str]:
        return [
            f"{key} = {_toml(value)}" + (f"  # {notes[key]}" if key in notes else "")
            for key, value in values.items()
            if value
        ]

    data_notes = {
        "split_by": "recurs by period, so its rows stay on one side of the holdout",
        "term": "puts premium and exposure on a yearly footing",
    }
    lines = [
        "# Drafted by `shap-assets init` from names and values: check it. Paths are relative to this file.",
        f"name = {_toml(name)}",
        '# schedule = "0 6 * * *"  # when `shap-assets ui` refreshes, in UTC',
        "\n[data]",
        *settings(data | guess.data, data_notes),
        "# where = \"line = 'Property'\"  # a SQL filter",
        '# keep = ["broker"]  # further columns to publish',
        "\n[target]",
        *settings(guess.target, {"kind": _KINDS[guess.target["kind"]]}),
        "\n[features]",
        *settings(guess.features, {}),
        *(f"# Left out {_toml(column)}: {why}" for column, why in guess.left_out.items()),
        "\n# [features.expressions]",
        '# value_per_unit = "insured_value / units"',
        "\n[peer_groups]",
        f'by = {_toml(guess.by)}  # a group for each value; ["a", "b"] within the list crosses two columns',
        "\n# [peer_groups.named]",
        "# older_florida = \"state = 'FL' AND year_built < 1980\"",
    ]
    return "\n".join(lines) + "\n"
