"""The peer groups that a page or an export is about, and the tables that hold their results."""

from contextlib import ExitStack
from functools import cached_property

from shap_assets import sql
from shap_assets.present.changes import whole_numbers
from shap_assets.present.wording import TERMS, Terms, rate_format
from shap_assets.sql import Row

MEMBERS = "(SELECT peer_group, __row FROM __groups JOIN __membership USING (grp))"


class Scope(ExitStack):
    """Every peer group of a release, unless `relations` stands other SQL in for the tables."""

    def __init__(self, db: sql.Connection) -> None:
        super().__init__()
        self.db = db
        self.relations: dict[str, str] = {}

    def __getitem__(self, table: str) -> str:
        return self.relations.get(table, MEMBERS if table == "members" else table)

    def keep(self, name: str, query: str) -> str:
        """Run a query once, and return a name for its rows that lasts until the scope is left."""
        self.db.register(f"__page_{name}", self.db.sql(query).to_arrow_table())
        self.callback(self.db.unregister, f"__page_{name}")
        return f"__page_{name}"

    @cached_property
    def release(self) -> Row:
        return sql.records(self.db, "FROM release")[0]

    @cached_property
    def features(self) -> list[Row]:
        return sql.records(self.db, "SELECT feature, kind, position, n_unseen FROM features ORDER BY position")

    @cached_property
    def whole_numbers(self) -> set[str]:
        return whole_numbers(self.db, [row["feature"] for row in self.features if row["kind"] == "numeric"])

    @property
    def terms(self) -> Terms:
        return TERMS[self.release["target"]]

    @property
    def minimum(self) -> int:
        """The fewest policyholders whose figures may be shown."""
        return self.release["min_level_policies"]

    @cached_property
    def rate_format(self) -> str:
        typical = sql.scalar(self.db, f"SELECT arg_max(predicted, n_policies) FROM {self['benchmarks']}")
        return rate_format(self.release["target"], typical)

    @property
    def rate_decimals(self) -> int:
        return int(self.rate_format[-2]) + 2 * self.rate_format.endswith("%")

    def recount_policyholders(self) -> None:
        """Format 1 suppressed levels and periods by their rows. Suppress those with too few policyholders, too."""
        if self.release["format_version"] > 1:
            return
        most = sql.scalar(self.db, "SELECT max(n) FROM (SELECT count(*) AS n FROM __book GROUP BY __unit)")
        if most == 1:
            return

        def suppress(table: str, keys: list[str], matches: list[str]) -> None:
            thin = " UNION ALL ".join(
                f"""SELECT {", ".join(f"c.{key}" for key in keys)}, true AS thin FROM {self[table]} c
                JOIN {self["members"]} m ON m.peer_group = c.peer_group JOIN __book b ON b.__row = m.__row AND {match}
                WHERE c.n_policies < {self.minimum * most}
                GROUP BY ALL HAVING count(DISTINCT b.__unit) < {self.minimum}"""
                for match in matches
            )
            self.relations[table] = f"""(SELECT * EXCLUDE (thin) REPLACE (suppressed OR thin IS NOT NULL AS suppressed)
                FROM {self[table]} LEFT JOIN {self.keep(f"thin_{table}", thin)} USING ({", ".join(keys)}))"""

        suppress("benchmarks", ["peer_group", "period"], ["b.__period = c.period"])
        suppress("relativities", ["peer_group", "feature", "level"], [_in_level(row) for row in self.features])


def _in_level(feature: Row) -> str:
    """Whether policy `b` is in level `c`."""
    value = f"b.{sql.ident(feature['feature'])}"
    inside = f"coalesce(CAST({value} AS VARCHAR), '(missing)') = c.level"
    if feature["kind"] == "numeric":
        inside = f"""CASE WHEN c.level = '(missing)' THEN {value} IS NULL
            ELSE {value} > coalesce(c.band_low, '-inf'::DOUBLE)
                AND {value} <= coalesce(c.band_high, 'inf'::DOUBLE) END"""
    return f"c.feature = {sql.literal(feature['feature'])} AND {inside}"
