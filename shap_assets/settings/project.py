"""The whole project file, and the rules that span its sections."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from shap_assets.settings.columns import ColumnPlan
from shap_assets.settings.data import Claims, Data
from shap_assets.settings.factors import PeerGroups, Relativities
from shap_assets.settings.features import FeatureKind, Features
from shap_assets.settings.location import NAME, Location
from shap_assets.settings.model import Model
from shap_assets.settings.operations import Compute, Mlflow, Storage
from shap_assets.settings.section import Section
from shap_assets.settings.target import TARGET_KEYS, Target
from shap_assets.settings.tariff import Tariff

_CRON = re.compile(r"@[a-z]+|(\S+\s+){4}\S+")


class Project(Section):
    file: Path = Field(exclude=True)
    text: str = Field(exclude=True)

    name: str = Field(pattern=NAME)
    database: str | None = None
    schedule: str = "0 6 * * *"
    timezone: str = "UTC"
    data: Data
    claims: Claims | None = None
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
    def location(self) -> Location:
        return Location(self.file, self.name, self.database)

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def column_plan(self) -> ColumnPlan:
        return ColumnPlan(
            folder=self.folder,
            timezone=self.timezone,
            data=self.data,
            claims=self.claims,
            target=self.target,
            features=self.features,
            group_by=self.peer_groups.by,
            group_conditions=self.peer_groups.named,
            holdout=self.model.holdout,
            current_premium=self.tariff.current_premium,
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for problem in chain(
            self.data.problems("data"),
            self.claims.problems("claims") if self.claims else (),
            self.target.problems(self.data, self.claims),
            self.features.problems(),
            self._problems(),
            self.model.problems(),
            self.peer_groups.problems(),
            self.relativities.problems(),
            self.tariff.problems(self.features, self.target.has_exposure),
        ):
            raise ValueError(problem)
        return self

    def _problems(self) -> Iterator[str]:
        kinds = self.features.kinds
        if kinds.get(self.data.period or "", "numeric") != "numeric":
            yield f"[features] {self.data.period!r} is the period, and time is ordered: list it under numeric"
        outcome = getattr(self.target, TARGET_KEYS[self.target.kind][0])
        if outcome in kinds:
            yield f"[features] {outcome!r} is the outcome that the model predicts: remove it"
        for setting, names, wanted in (
            ("[model] monotone", self.model.monotone, ("numeric", "boolean")),
            ("[relativities] bands", self.relativities.bands, ("numeric",)),
            ("[relativities] base", self.relativities.base, get_args(FeatureKind)),
        ):
            for name in names:
                if kinds.get(name) not in wanted:
                    yield f"{setting} names {name!r}, which is not a {' or '.join(wanted)} feature"
        if not _CRON.fullmatch(self.schedule.strip()):
            yield f'schedule {self.schedule!r} is not a cron expression such as "0 6 * * *"'
        try:
            ZoneInfo(self.timezone)
        except KeyError, ValueError, OSError:
            yield f'timezone {self.timezone!r} is unknown: use a name such as "Europe/London"'
