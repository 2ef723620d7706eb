"""[data] and [claims]: where the rows come from, and which columns identify them."""

import re
from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import Field

from shap_assets.settings.section import Names, Section, Share


class Origin(Section):
    """A file or a query, and how to read it."""

    section: ClassVar[str] = "data"  # where a message sends the user
    records: ClassVar[str] = "policies"  # what a message calls its rows

    path: str | None = None
    table: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    url_env: str | None = None
    query: str | None = None

    @property
    def label(self) -> str:
        """What a message calls it."""
        return self.path or f"[{self.section}] query"

    def setting(self, key: str) -> str:
        """Name one of its settings, for a message that `init` may also show."""
        flag = f" (--{key.replace('_', '-')} for init)" if self.section == "data" else ""
        return f"[{self.section}] {key}{flag}"

    def problems(self, section: str) -> Iterator[str]:
        # A URL may hold a password, so no message repeats what could be one.
        if "://" in (self.path or "") or not re.fullmatch(r"[A-Za-z_]\w*", self.url_env or "_"):
            yield (
                f"[{section}] takes no URL: put a database's URL in an environment variable, "
                'and give that variable\'s name, as in url_env = "POLICIES_URL"'
            )
        if (self.path is None) == (self.url_env is None):
            yield f"[{section}] needs either path, for a file, or url_env and query, for a database"
        if self.url_env and not (self.query or "").strip():
            yield f'[{section}] url_env needs a query too, such as "SELECT * FROM policies"'
        if self.url_env and (self.table or self.sheet or self.encoding):
            yield f"[{section}] table, sheet and encoding describe a file: remove them"
        if self.query and not self.url_env:
            yield f"[{section}] query needs url_env. For a DuckDB or SQLite file, name a table or view with table"
        try:
            "text".encode(self.encoding or "utf-8")
        except LookupError:
            yield f'[{section}] encoding {self.encoding!r} is unknown: use a name such as "cp1250"'


class Data(Origin):
    id: Names = []
    split_by: Names = []
    period: str | None = None
    term: Names = Field(default=[], max_length=2)
    keep: Names = []
    where: str | None = None
    max_unusable: Share = 0.05


class Claims(Origin):
    section: ClassVar[str] = "claims"
    records: ClassVar[str] = "claims"

    on: Names = Field(min_length=1)
    amount: str
    date: str | None = None
