"""Steps that take in a model's file and the rates in force. They run on every refresh."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shap_assets.errors import UserError
from shap_assets.fingerprints import digest
from shap_assets.settings.location import Location
from shap_assets.store.opening import open_release
from shap_assets.store.releases import RELEASE_ID, Releases
from shap_assets.tariff.current import RatesInForce


def model_file(path: Path | None) -> bytes | None:
    if path is not None and not path.is_file():
        raise UserError(f"[model] path: there is no file at {path}")
    return path.read_bytes() if path else None


def rates_in_force(project: Location, current: str | None) -> RatesInForce | None:
    if current is None:
        return None
    if RELEASE_ID.fullmatch(current):
        return RatesInForce(current, rows=_stored_tariff(Releases(project), current))
    path = project.resolve(current)
    if not path.is_file():
        raise UserError(f"[tariff] current: there is no file at {path}")
    return RatesInForce(digest(path), str(path))


def _stored_tariff(releases: Releases, release_id: str) -> pa.Table:
    recorded, kept = releases.history.folder / release_id / "tariff.parquet", releases.kept().get(release_id)
    if recorded.is_file():
        return pq.ParquetFile(recorded).read()
    if kept is None:
        raise UserError(f"[tariff] current: the history has no tariff of {release_id}: see `shap-assets releases`")
    with open_release(kept) as db:  # format 1 kept no history of tariffs
        return db.sql("FROM tariff, (SELECT base_rate FROM tariff_summary)").to_arrow_table()
