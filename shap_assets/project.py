"""The project file, validated."""

import codecs
import difflib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from shap_assets.errors import UserError

DEFAULT_FILE = "shap_assets.toml"
PROJECT_VARIABLE = "SHAP_ASSETS_PROJECT"
MAX_FEATURES = 500

TargetKind = Literal["rate_on_line", "frequency", "severity", "pure_premium"]
FeatureKind = Literal["numeric", "categorical", "boolean"]

# The keys that name each kind's numerator and denominator.
TARGET_KEYS: dict[str, tuple[str, str]] = {
    "rate_on_line": ("premium", "limit"),
    "frequency": ("claims", "exposure"),
    "severity": ("amount", "claims"),
    "pure_premium": ("amount", "exposure"),
}

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class Data(Section):
    path: str
    table: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    id: Names = []
    split_by: Names = []
    period: str | None = None
    term: Names = Field(default=[], max_length=2)
    keep: Names = []
    where: str | None = None
    max_unusable: Share = 0.05


class Target(Section):
    kind: TargetKind
    premium: str | None = None
    limit: str | None = None
    claims: str | None = None
    exposure: str | None = None
    amount: str | None = None
    cap: float | None = Field(default=None, gt=0)
    outlier_factor: float | None = Field(default=None, gt=1)

    @property
    def columns(self) -> dict[str, str]:
        keys = ("premium", "limit", "claims", "exposure", "amount")
        return {key: name for key in keys if (name := getattr(self, key)) is not None}


class Features(Section):
    numeric: Names = []
    categorical: Names = []
    boolean: Names = []
    expressions: dict[str, str] = {}

    @property
    def kinds(self) -> dict[str, FeatureKind]:
        """Every feature's kind, in the model's order. An expression is numeric unless listed otherwise."""
        listed = {name: kind for kind in get_args(FeatureKind) for name in getattr(self, kind)}
        return listed | {name: "numeric" for name in self.expressions if name not in listed}


class PeerGroups(Section):
    by: Annotated[list[Names], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    named: dict[str, str] = {}
    min_policies: int = Field(default=30, ge=1)
    min_level_policies: int = Field(default=10, ge=1)


class Model(Section):
    holdout: float = Field(default=0.2, ge=0, le=0.9)
    rounds: int | None = Field(default=None, ge=1)
    params: dict[str, Any] = {}
    monotone: dict[str, Literal[-1, 0, 1]] = {}
    path: str | None = None
    offset: bool | None = None


class Relativities(Section):
    bins: int = Field(default=5, ge=2, le=100)
    refits: int = Field(default=16, ge=0, le=200)
    base: dict[str, str | bool | int | float] = {}
    bands: dict[str, Annotated[list[float], Field(min_length=1, max_length=200)]] = {}


class Tariff(Section):
    max_bands: int = Field(default=12, ge=2, le=12)
    two_way_tables: int = Field(default=6, ge=0, le=20)


class Storage(Section):
    keep_releases: int = Field(default=5, ge=1)
    keep_work: int = Field(default=2, ge=1)


class Compute(Section):
    scheduler: str | None = None
    shard_rows: int = Field(default=500_000, ge=100)


class Mlflow(Section):
    on_refresh: bool = False
    tracking_uri: str | None = None
    experiment: str | None = None


class Project(Section):
    file: Path = Field(exclude=True)
    text: str = Field(exclude=True)

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,62}$")
    database: str | None = None
    schedule: str = "0 6 * * *"
    timezone: str = "UTC"
    data: Data
    target: Target
    features: Features
    peer_groups: PeerGroups = PeerGroups()
    model: Model = Model()
    relativities: Relativities = Relativities()
    tariff: Tariff = Tariff()
    storage: Storage = Storage()
    compute: Compute = Compute()
    mlflow: Mlflow = Mlflow()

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
        return self.folder / ".shap_assets" / self.name

    @property
    def monotone(self) -> list[int]:
        """Each feature's direction, or 0."""
        return [self.model.monotone.get(name, 0) for name in self.features.kinds]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for problems in (_target_problems, _feature_problems, _model_problems, _other_problems):
            for problem in problems(self):
                raise ValueError(problem)
        return self


def _target_problems(project: Project) -> Iterator[str]:
    target = project.target
    for key in TARGET_KEYS[target.kind]:
        if key not in target.columns and not (key == "exposure" and project.data.term):
            yield f'[target] kind = "{target.kind}" needs the key {key}, naming a column'
    allowed = {*TARGET_KEYS[target.kind], *(["claims"] if target.kind == "pure_premium" else [])}
    for key in target.columns.keys() - allowed:
        yield f'[target] {key} has no meaning for kind = "{target.kind}": remove it'
    if target.cap and "amount" not in target.columns:
        yield "[target] cap applies only to severity and pure premium: remove it"
    if target.outlier_factor and target.kind != "rate_on_line":
        yield "[target] outlier_factor applies only to rate on line: remove it"


def _feature_problems(project: Project) -> Iterator[str]:
    features, kinds = project.features, project.features.kinds
    listed = [*features.numeric, *features.categorical, *features.boolean]
    if not kinds:
        yield "[features] is empty: list at least one column"
    if len(kinds) > MAX_FEATURES:
        yield f"[features] lists {len(kinds)} features and the limit is {MAX_FEATURES}: drop the weakest"
    for name in listed:
        if listed.count(name) > 1:
            yield f"[features] lists {name!r} twice: keep one"
    if kinds.get(project.data.period or "", "numeric") != "numeric":
        yield f"[features] {project.data.period!r} is the period, and time is ordered: list it under numeric"
    if (outcome := getattr(project.target, TARGET_KEYS[project.target.kind][0])) in kinds:
        yield f"[features] {outcome!r} is the outcome that the model predicts: remove it"
    for setting, names, wanted in (
        ("[model] monotone", project.model.monotone, ("numeric", "boolean")),
        ("[relativities] bands", project.relativities.bands, ("numeric",)),
        ("[relativities] base", project.relativities.base, get_args(FeatureKind)),
    ):
        for name in names:
            if kinds.get(name) not in wanted:
                yield f"{setting} names {name!r}, which is not a {' or '.join(wanted)} feature"


def _model_problems(project: Project) -> Iterator[str]:
    model = project.model
    if model.path and model.offset is None:
        yield (
            "[model] path needs offset = true or false: was the model trained with an offset "
            "(base_margin, init_score or baseline)? Its file does not say"
        )
    if model.path and (model.rounds or model.params or model.monotone):
        yield "[model] path explains an existing model: remove rounds, params and monotone"
    if model.offset is not None and not model.path:
        yield "[model] offset describes an existing model: give its path, or remove it"
    if model.params and not model.rounds:
        yield "[model] params needs rounds too, since a model with set parameters is not tuned"
    for key in model.params.keys() & {"objective", "base_score", "monotone_constraints", "num_class"}:
        yield f"[model] params cannot set {key}: it follows from [target] and [model] monotone"


def _other_problems(project: Project) -> Iterator[str]:
    if project.relativities.refits in (1, 2):
        yield "[relativities] refits must be 0, for no intervals, or at least 3"
    for name in project.peer_groups.named:
        if name in ("all", "holdout") or not name.replace("_", "").replace("-", "").replace(" ", "").isalnum():
            yield (
                f"[peer_groups.named] cannot use the name {name!r}: use letters, digits, spaces, - and _, "
                "and neither all nor holdout"
            )
    if [] in project.peer_groups.by:
        yield "[peer_groups] by has an empty list: remove it"
    try:
        codecs.lookup(project.data.encoding or "utf-8")
    except LookupError:
        yield f'[data] encoding {project.data.encoding!r} is unknown: use a name such as "cp1250"'
    try:
        ZoneInfo(project.timezone)
    except (KeyError, ValueError, OSError):
        yield f'timezone {project.timezone!r} is unknown: use a name such as "Europe/London"'


def suggestion(word: str, choices: list[str]) -> str:
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f" (did you mean {folded[close[0]]!r}?)" if close else ""


def _describe(error: Any) -> str:
    *sections, key = [part for part in error["loc"] if isinstance(part, str)] or [""]
    place = f"[{'.'.join(sections)}] {key}" if sections else key
    if error["type"] == "extra_forbidden":
        owner: Any = Project.model_fields[sections[0]].annotation if sections else Project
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


def project_file(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get(PROJECT_VARIABLE) or DEFAULT_FILE).resolve()


def load_project(given: str | Path | None = None) -> Project:
    file = project_file(given)
    if not file.is_file():
        raise UserError(
            f"there is no project file at {file}: pass -p FILE, or draft one with `shap-assets init POLICIES`"
        )
    try:
        return parse_project(file.read_text("utf-8-sig"), file)
    except UnicodeDecodeError:
        raise UserError(f"{file.name} is not UTF-8: save it with that encoding") from None
