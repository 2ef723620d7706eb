"""Real Dagster runs, schedule ticks and sensor ticks, and what Dagster shows after each."""

import base64
import runpy
from urllib.parse import quote
from xml.etree import ElementTree

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest
from support import OVERFITTED, Book

from shap_assets import build_definitions
from shap_assets.defs import automation
from shap_assets.factors import banding
from shap_assets.graph.plan.whole import shape
from shap_assets.onboarding.demo import generate
from shap_assets.settings.location import locate

PARTITIONS, FRAME = "book_peer_groups", "construction=Frame"


class Dagster:
    """A project in a Dagster instance."""

    def __init__(self, book, instance, **options):
        self.book, self.instance, self.cursor = book, instance, None
        self.definitions = build_definitions(book.file, **options)

    def run(self, assets=None, **options):
        job = self.definitions.resolve_job_def("refresh_book")
        selection = assets and [dg.AssetKey(["book", name]) for name in assets]
        return job.execute_in_process(
            instance=self.instance, asset_selection=selection, raise_on_error=False, **options
        )

    def schedule(self):
        with dg.build_schedule_context(self.instance) as context:
            (request,) = self.definitions.resolve_schedule_def("book_schedule").evaluate_tick(context).run_requests
        return self.run(tags=request.tags)

    def sensor(self):
        with dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions) as context:
            result = self.definitions.resolve_sensor_def("book_sensor").evaluate_tick(context)
        self.cursor = result.cursor
        return result

    def shown(self):
        """The status, metadata and data version of every asset and partition, as the UI works them out."""
        graph, found = self.definitions.resolve_asset_graph(), {}
        resolver = CachingStaleStatusResolver(self.instance, graph, LoadingContextForTest(self.instance))
        for name, asset in shape().items():
            key = dg.AssetKey(["book", name])
            records = self.instance.fetch_materializations(key, limit=10_000).records
            last = {record.partition_key: record.asset_materialization for record in reversed(records)}
            for partition in self.instance.get_dynamic_partitions(PARTITIONS) if asset.by_group else [None]:
                event = last.get(partition)
                metadata = {name: entry.value for name, entry in event.metadata.items()} if event else {}
                version = event and event.tags["dagster/data_version"]
                found[name, partition] = resolver.get_status(key, partition).value, metadata, version
        return found

    def check_true(self, all_fresh=True):
        """Whatever is not marked stale agrees with SQL. Returns what is stale or missing."""
        book, shown = self.book, self.shown()
        release = book.query("SELECT *, (SELECT left(md5(content), 12) FROM model) AS hashed FROM release").iloc[0]
        sizes = book.query("FROM peer_groups WHERE reason IS NULL").set_index("peer_group").n_policies
        top = book.query("FROM importance WHERE rank_within = 1").set_index("peer_group")
        fresh = {place: metadata for place, (status, metadata, _) in shown.items() if status == "FRESH"}
        for (asset, group), metadata in fresh.items():
            assert metadata["model"] == release.hashed and "unpublished" not in metadata, (asset, group)
            if group in sizes:
                assert metadata["policies"] == sizes[group]
                assert metadata["report"].endswith(f"book-report.html#group={quote(group, safe='')}")
            if asset == "importance" and group in sizes:
                first = metadata["preview"].splitlines()[2].replace("\\", "")
                assert first.startswith(f"| {top.feature[group]} | {top.importance_within[group]:.4g} |")
        expected = {
            ("policies", "dagster/row_count"): release.n_policies,
            ("tariff", "base_rate"): book.value("SELECT base_rate FROM tariff_summary"),
            ("database", "release"): release.release_id,
        }
        for (asset, name), value in expected.items():
            assert (asset, None) not in fresh or fresh[asset, None][name] == value
        if all_fresh:
            assert fresh.keys() == shown.keys() and {group for _, group in shown} >= set(sizes.index)
        return shown.keys() - fresh.keys()


@pytest.fixture
def dagster(book):
    with dg.instance_for_test() as instance:
        yield Dagster(book, instance)


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


def test_two_projects_load_side_by_side(book, tmp_path):
    other = Book(tmp_path / "b", name="other")
    both = dg.Definitions.merge(build_definitions(book.file), build_definitions(other.file))
    dg.Definitions.validate_loadable(both)
    specs = {spec.key.path[1]: spec for spec in both.resolve_all_asset_specs()}
    assert len(both.resolve_all_asset_specs()) == 2 * len(specs)
    assert all(spec.description and spec.code_version and spec.kinds for spec in specs.values())
    assert {dep.asset_key.path[1] for dep in specs["model"].deps} == {"policies"}
    columns = specs["relativities"].metadata["dagster/column_schema"].columns
    assert {"relativity", "ci_low"} < {column.name for column in columns}


def test_the_workspace_falls_back_on_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SHAP_ASSETS_PROJECT", raising=False)
    definitions = runpy.run_module("shap_assets.definitions")["defs"]
    assert dg.AssetKey(["demo", "database"]) in {spec.key for spec in definitions.resolve_all_asset_specs()}
    assert (tmp_path / "demo" / "policies.csv").exists()


def test_commands_leave_dagster_showing_the_live_release(book, capsys):
    book.save(book.frame.assign(premium=book.frame.premium.mask(book.frame.index < 2, 0)))
    assert book.cli("refresh") == 0
    assert "excluded 2: premium is zero" in capsys.readouterr().out
    with dg.DagsterInstance.from_config(str(locate(book.file).dagster_home)) as instance:
        dagster, first = Dagster(book, instance), book.release
        dagster.check_true()
        shown = dagster.shown()
        assert "suppressed" in shown["importance", "construction=(missing)"][1]["status"]
        chart = base64.b64decode(shown["relativities", FRAME][1]["chart"].partition("base64,")[2][:-1])
        assert len(ElementTree.fromstring(chart).findall("{*}rect")) > 2
        rows = book.value("SELECT count(*) FROM relativities WHERE peer_group = ?", FRAME)
        assert len(shown["relativities", FRAME][1]["preview"].splitlines()) == rows + 2

        book.save(generate(900, seed=1).replace("Frame", "Straw"))
        assert book.cli("refresh") == 0 and FRAME not in instance.get_dynamic_partitions(PARTITIONS)
        dagster.check_true()
        assert book.cli("rollback") == 0 and book.release == first
        dagster.check_true()
        assert "Warning: The release is live, but" not in capsys.readouterr().out


def test_a_report_that_could_not_be_written_is_stale(book):
    assert book.cli("refresh") == 0
    report = book.folder / "book-report.html"
    report.write_text(report.read_text().replace("</body>", "A reader's note</body>"))
    book.save(generate(900, seed=1))
    assert book.cli("refresh") == 1 and book.value("SELECT n_policies FROM release") == 900
    with dg.DagsterInstance.from_config(str(locate(book.file).dagster_home)) as instance:
        assert Dagster(book, instance).check_true(all_fresh=False) == {("report", None)}


def test_a_one_group_run_marks_its_figures_until_every_group_has_them(book, dagster):
    assert dagster.schedule().success
    dagster.check_true()
    before = {place: version for place, (_, _, version) in dagster.shown().items()}
    for assets in (["policies"], None):  # idle runs
        assert (dagster.run(assets) if assets else dagster.schedule()).success
        dagster.check_true()
        assert {place: version for place, (_, _, version) in dagster.shown().items()} == before
    assert not dagster.sensor().run_requests

    frame = generate(1500, seed=2)
    book.save(frame.assign(construction=frame.construction.replace("Fire resistive", "Straw")))
    assert dagster.run(["importance"], partition_key=FRAME).success
    stale = dagster.check_true(all_fresh=False)
    assert {("importance", FRAME), ("importance", "all"), ("model", None), ("database", None)} < stale
    assert dagster.shown()["policies", None][1]["dagster/row_count"] == 1500  # built, so recorded, though not selected

    assert len(dagster.sensor().run_requests) == 1 and not dagster.sensor().run_requests
    assert dagster.run(["database", "report"]).success and not dagster.sensor().run_requests
    assert book.value("SELECT n_policies FROM release") == 1500
    dagster.check_true()

    assert book.cli("rollback") == 0 and not dagster.sensor().run_requests  # recorded in another instance
    assert dagster.schedule().success and book.value("SELECT n_policies FROM release") == 1200
    dagster.check_true()


def test_the_sensor_registers_groups_and_publishes_after_the_first_one(book, dagster):
    assert not dagster.sensor().run_requests and FRAME in dagster.instance.get_dynamic_partitions(PARTITIONS)
    assert dagster.run(["importance"], partition_key=FRAME).success and not book.database.exists()
    other = dg.job(name="another_teams")(lambda: None)
    dagster.instance.create_run_for_job(other, status=dg.DagsterRunStatus.STARTING)
    assert len(dagster.sensor().run_requests) == 1
    assert dagster.run(["database", "report"]).success
    dagster.check_true()


def test_a_tick_leaves_a_large_source_to_the_run(book, dagster, monkeypatch):
    monkeypatch.setattr(automation, "TICK_BYTES", 1000)
    dagster.sensor()
    assert dagster.instance.get_dynamic_partitions(PARTITIONS) == ["all"]
    assert not list(book.folder.glob(".shap_assets/book/work/policies-*"))
    assert dagster.schedule().success
    dagster.check_true()


def test_a_failure_gives_its_reason_and_names_the_live_release(book, dagster, monkeypatch):
    assert dagster.schedule().success
    live = book.release
    book.set(model=OVERFITTED)
    result = dagster.schedule()
    assert "worse than a constant" in failure(result) and f"{live} is still live" in failure(result)
    assert "beats_a_constant" in [
        check.check_name for check in result.get_asset_check_evaluations() if not check.passed
    ]
    assert ("model", None) in dagster.check_true(all_fresh=False) and not dagster.sensor().run_requests
    assert "worse than a constant" in dagster.shown()["model", None][1]["unpublished"]
    assert not dagster.run(["database"]).success

    book.set(model={"holdot": 0.1})
    dagster.definitions = build_definitions(book.file)  # as each run does
    assert "holdot is not a setting" in failure(dagster.schedule())
    assert "holdot" in dagster.sensor().skip_message

    monkeypatch.setattr(banding, "MAX_CATEGORIES", 100)
    book.set(model={"holdot": None}, features={"categorical": ["policy_no"]})
    result = dagster.schedule()
    assert "1,200 categories" in failure(result) and not result.asset_materializations_for_node("book__policies")
    assert book.release == live


def test_the_graph_hangs_below_a_teams_own_assets(book):
    theirs = dg.asset(name="warehouse")(lambda: dg.MaterializeResult())
    with dg.instance_for_test() as instance:
        dagster = Dagster(book, instance, deps=[dg.AssetKey("warehouse")])
        dagster.definitions = dg.Definitions.merge(dagster.definitions, dg.Definitions(assets=[theirs]))
        assert dg.materialize([theirs], instance=instance).success and dagster.schedule().success
        dagster.check_true()
        assert dg.materialize([theirs], instance=instance).success and not dagster.sensor().run_requests
        assert dagster.check_true(all_fresh=False) == {("source", None)}
