"""One open release, and all that can be asked of it. docs/python.md is the reference."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from shap_assets import answers
from shap_assets.comparing.sides import find_side
from shap_assets.errors import UserError
from shap_assets.settings.location import Location
from shap_assets.sql import Connection, scalar, user_sql
from shap_assets.store.files import sealed, write_output

if TYPE_CHECKING:
    import pandas as pd
    import shap

log = logging.getLogger(__name__)
PathText = str | PathLike[str]
SideText = str | int  # a policy's id, a peer group's key or a SQL condition
Format = Literal["xlsx", "csv", "json"]


class Book:
    """A release, as `shap_assets.open` gives it. It stays that release, whatever is refreshed meanwhile."""

    def __init__(self, db: Connection, place: Location, project_file: Path | None) -> None:
        self._db, self._closed = db, False
        self._cursor = db.cursor().execute("SET enable_progress_bar = false")
        self._place, self.project_file = place, project_file
        self.release_id: str = scalar(db, "SELECT release_id FROM release")

    def __repr__(self) -> str:
        return f"<Book {self._place.name}, release {self.release_id}{', closed' if self._closed else ''}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cursor.close()
        self._db.close()
        self._closed = True

    @property
    def db(self) -> Connection:
        """A read-only DuckDB connection, in which an older release shows today's tables and columns too."""
        self._require_open()
        return self._db

    @property
    def as_published(self) -> Connection:
        """The connection for users' queries, which shows just what the release holds."""
        self._require_open()
        return self._cursor

    def _require_open(self) -> None:
        if self._closed:
            raise UserError("this book is closed: open it again with shap_assets.open")

    def sql(self, query: str, *parameters: Any) -> "pd.DataFrame":
        """Run a query, with a parameter for each ? in it."""
        with user_sql("the query"):
            return self.as_published.execute(query, parameters).df()

    def explain(self, policy_id: str | int, peers: SideText | None = None) -> "pd.DataFrame":
        """Give the steps to one policy's price, from the book's baseline or from its peers."""
        return _frame(answers.policy(self.db, policy_id, peers).rows)

    def what_if(self, policy_id: str | int, changes: Mapping[str, Any]) -> "pd.DataFrame":
        """Price one policy as it is, and then with every combination of the values given for some columns."""
        return _frame(answers.what_if(self.db, policy_id, changes).rows)

    def compare(self, a: SideText, b: SideText) -> "pd.DataFrame":
        """Say why A is dearer than B: the steps from B's rate to A's."""
        return _frame(answers.comparison(self.db, a, b).rows)

    def quote(
        self,
        risks: "pd.DataFrame | PathText",
        peers: SideText | None = None,
        *,
        id: str | None = None,
        sheet: str | None = None,
    ) -> "pd.DataFrame":
        """Price and explain new risks, from a frame or a file. `id` is the column that names each."""
        if isinstance(risks, str | PathLike):
            return _frame(answers.quotes(self.db, risks, peers, sheet, id, self.project_file).rows)
        import pandas as pd

        frame = risks.to_pandas() if hasattr(risks, "to_pandas") else pd.DataFrame(risks)  # Arrow and polars have it
        return _frame(answers.quotes(self.db, _table(frame), peers, reference=id).rows).set_axis(frame.index)

    def explanation(self, side: SideText = "all", against: str = "book") -> "shap.Explanation":
        """Give a side's SHAP values for shap's plots: against the "book", the side's own "peers", or another side."""
        from shap_assets.comparing.plotting import explanation

        return explanation(self.db, find_side(self.db, side), against)

    def report(
        self,
        out: PathText | None = None,
        *,
        group: str | None = None,
        policy: str | int | None = None,
        peers: str | None = None,
    ) -> Path:
        """Write the HTML report, or a hand-out for one group or for one policy against its peers. Returns its path."""
        from shap_assets.present import report

        if group is not None and policy is not None:
            raise UserError("a hand-out is for one group or for one policy: give one of them")
        if peers is not None and policy is None:
            raise UserError("peers go with a policy. For a hand-out on the peers alone, give them as the group")
        path = self._place.folder / f"{self._place.name}-handout.html"
        if policy is not None:
            page = report.render_policy(self.db, str(policy), "all" if peers is None else peers)
        elif group is not None:
            page = report.render_group(self.db, group)
        else:
            page, path = report.render_report(self.db), self._place.report_path
        return self.write(out or path, sealed(page.encode()))

    def export(self, format: Format, out: PathText | None = None, *, group: str = "all", risks: int = 0) -> list[Path]:
        """Write the workbook, the tariff as CSV with `risks` worked risks, or the JSON files. Returns their paths."""
        from shap_assets.present import exports

        if format not in get_args(Format):
            raise UserError(f"format must be xlsx, csv or json, not {format!r}. For MLflow, call log_to_mlflow")
        files = exports.files(self.db, format, group, Path(out).expanduser() if out else None, risks=risks)
        return [self.write(path, content) for path, content in files.items()]

    def log_to_mlflow(self, uri: str | None = None, *, group: str = "all", run_id: str | None = None) -> str:
        """Log the JSON files, the model and its metrics, to a new run or to `run_id`. Returns the run's id."""
        from shap_assets.present.tracking import log_to

        settings = answers.project_now(self.db, self.project_file).mlflow if self.project_file else None
        run = log_to(self.db, self._place, settings, group, run_id, uri)
        log.info("Logged to MLflow run %s", run)
        return run

    def write(self, out: PathText, content: bytes) -> Path:
        """Write a file, unless that would replace one which shap-assets did not write or somebody has changed."""
        path = Path(out).expanduser()
        try:
            write_output(self._place.state, path, content)
        except PermissionError:
            raise UserError(f"{path} cannot be written, for lack of permission: choose another with --out") from None
        log.info("Wrote %s", path)
        return path


def _frame(rows: Any) -> "pd.DataFrame":
    import pyarrow as pa

    table = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
    return table.to_pandas()


def _table(frame: "pd.DataFrame") -> Any:
    """A column that mixes numbers and text goes as text, to be read as a file's would be."""
    import pyarrow as pa

    def column(cells: "pd.Series") -> Any:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells, from_pandas=True)
        return pa.array(cells.map(str, na_action="ignore"), pa.string(), from_pandas=True)

    return pa.table([column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))
