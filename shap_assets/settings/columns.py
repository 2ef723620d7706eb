"""The settings that decide which rows and columns make up the policies."""

from pathlib import Path

from shap_assets.settings.data import Claims, Data
from shap_assets.settings.features import Features
from shap_assets.settings.section import Section
from shap_assets.settings.target import Target


class ColumnPlan(Section):
    folder: Path  # that paths are relative to
    timezone: str
    data: Data
    claims: Claims | None
    target: Target
    features: Features
    group_by: list[list[str]]  # [peer_groups] by
    group_conditions: dict[str, str]  # [peer_groups.named]
    holdout: float | str  # a share, or a SQL condition
    current_premium: str | None
