"""[storage], [compute] and [mlflow]: how a refresh runs. None of them bears on a result."""

from pydantic import Field

from shap_assets.settings.section import Section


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
