"""Steps that take in a model's file and the rates in force. They run on every refresh."""

from pathlib import Path

import pyarrow.parquet as pq

from shap_assets.errors import UserError
from shap_assets.fingerprints import digest
from shap_assets.settings.location import Location
from shap_assets.store.releases import RELEASE_ID
from shap_assets.tariff.current import RatesInForce


def model_file(path: Path | None) -> bytes | None:
    if path is not None and not path.is_file():
        raise UserError(f"[model] path: there is no file at {path}")
    return path.read_bytes() if path else None


def rates_in_force(project: Location, current: str | None) -> RatesInForce | None:
    if current is None:
        return None
    if RELEASE_ID.fullmatch(current):
        stored = project.state / "history" / current / "tariff.parquet"
        if not stored.is_file():
            raise UserError(f"[tariff] current: the history has no tariff of {current}: see `shap-assets releases`")
        return RatesInForce(current, rows=pq.ParquetFile(stored).read())
    path = project.resolve(current)
    if not path.is_file():
        raise UserError(f"[tariff] current: there is no file at {path}")
    return RatesInForce(digest(path), str(path))
