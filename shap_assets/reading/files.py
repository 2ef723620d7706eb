"""Open a file by its format."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from shap_assets.errors import UserError
from shap_assets.reading.databases import read_table
from shap_assets.reading.delimited import read_delimited
from shap_assets.reading.layout import chosen
from shap_assets.reading.paths import is_database
from shap_assets.reading.sheet import Sheet
from shap_assets.reading.workbooks import read_workbook
from shap_assets.settings.data import Origin

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def read_sheet(path: Path, origin: Origin, wanted: Sequence[str], timezone: str) -> Sheet:
    """Read a file. `wanted` helps to find the header and limits what is read; empty means everything."""
    suffix = path.suffix.lower()
    try:
        if is_database(path, origin):
            return Sheet.stored(path.name, *read_table(path, origin, wanted, timezone))
        if suffix in (".parquet", ".pq"):
            with pq.ParquetFile(path, pre_buffer=False) as file:
                header = file.schema_arrow.names
                return Sheet.stored(path.name, header, file.read(chosen(header, wanted) or header[:1]))
        if suffix in WORKBOOKS:
            return read_workbook(path, origin, wanted)
        return read_delimited(path, origin, wanted)
    except (OSError, pa.ArrowException, CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"cannot read {path.name}: {error}") from None
