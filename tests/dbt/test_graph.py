import runpy
import subprocess
import sys

import dagster as dg
from dagster._core.remote_origin import RegisteredCodeLocationOrigin
from dagster._core.remote_representation.external_data import RepositorySnap

from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt import definitions
from fsc_orchestration.defs.dbt.definitions import build_definitions
from fsc_orchestration.ledger import system_state
from tests.dbt.manifests import data_test, fleet, manifest, model, source
from tests.dbt.rows import add_native_row


def load():
    repository = build_definitions().get_repository_def()
    repository.load_all_definitions()
    return repository


def node(repository, place):
    return repository.asset_graph.get(dg.AssetKey(place.split(".")))


def test_an_asset_shows_its_description_columns_tags_and_owners(tmp_path, serve_config):
    columns = {"id": {"name": "id", "data_type": "int", "description": "The <b>|key.\nMore."}}
    nodes = [
        model("a", description="All of a.", columns=columns, tags=["core", "every hour"], group="money"),
        model("b", meta={"owner": ["@ana", "data team"]}),
        model("c", meta={"owner": 7}),
    ]
    groups = {"group.own.money": {"name": "money", "owner": {"email": "money@example.com"}}}
    serve_config(fleet(tmp_path, 'owner = "platform"', **{"my-repo": manifest(*nodes, groups=groups)}))

    a, b, c = (node(load(), f"db.main.{name}") for name in "abc")

    assert (a.description, a.group_name, a.is_materializable) == ("All of a.", "my_repo", False)
    assert {"core", "every_hour"} <= a.tags.keys()
    assert a.metadata["columns"].value.endswith(r"|id|int|The \<b>\|key.|")
    assert [a.owners, b.owners, c.owners] == [
        ["money@example.com"],
        ["team:ana", "team:data team"],
        ["team:platform"],
    ]


def test_routines_and_python_models_are_assets_of_their_own_kinds(tmp_path, serve_config):
    kinds = ["udf", "udaf", "procedure", "procedure_output"]
    nodes = [
        *(model(kind, materialized=kind, package="utils") for kind in kinds),
        model("scalar", kind="function", config={"type": "scalar"}),
        model("aggregate", kind="function", config={"type": "aggregate"}),
        model("frame", original_file_path="models/frame.py"),
    ]
    serve_config(fleet(tmp_path, repo=manifest(*nodes)))
    repository = load()

    assert [node(repository, f"db.main.{each['name']}").kinds - {"dbt"} for each in nodes] == [
        *({kind} for kind in kinds),
        {"udf"},
        {"udaf"},
        {"table", "python"},
    ]


def test_native_repos_that_read_each_other_load_with_awkward_names(tmp_path, serve_config):
    of_a, of_b = source("db.core.x__y"), source("db.main.middle")
    a = [model("one", place="db.core.x__y"), model("two", place="db.core__x.y"), model("end$ 1", of_b), of_b]
    config = fleet(
        tmp_path, a=manifest(*a, data_test("is ok", "one")), b=manifest(of_a, model("middle", of_a)), c=b"{"
    )
    serve_config(config)
    add_native_row(resources.ledger(), "acme/a", "run")
    add_native_row(resources.ledger(), "acme/b", "run")
    repository = load()

    assert node(repository, "db.main.end$ 1").parent_keys == {dg.AssetKey(["db", "main", "middle"])}
    assert node(repository, "db.core__x.y").is_materializable
    assert [key.name for key in node(repository, "db.core.x__y").check_keys] == ["is_ok"]


def test_the_sensor_reports_bad_manifests_and_notices_a_mended_one(tmp_path, serve_config):
    serve_config(fleet(tmp_path, repo=b"{"))

    def tick(repository):
        origin = RegisteredCodeLocationOrigin("dbt")
        context = dg.SensorEvaluationContext(None, repository_def=repository, code_location_origin=origin)
        said = repository.get_sensor_def("fsc_dbt_manifests")(context).skip_message
        with resources.ledger().read() as db:
            return said, [problem.repo for problem in system_state.manifest_problems(db)]

    before = load()
    assert tick(before) == ("Nothing has changed.", ["acme/repo"])
    fleet(tmp_path, repo=manifest(model("a")))
    assert tick(before)[0].endswith("this location must reload.")
    assert tick(load()) == ("Nothing has changed.", [])


def test_building_on_demand_hides_nothing_from_dagster(tmp_path, serve_config):
    serve_config(
        fleet(
            tmp_path,
            repo=manifest(model("a", raw := source("db.raw.a")), raw, data_test("unique", "a")),
            bad=b"{",
        )
    )
    add_native_row(resources.ledger(), "acme/repo", "run")
    on_demand = runpy.run_path(definitions.__file__)["defs"]

    assert RepositorySnap.from_def(on_demand) == RepositorySnap.from_def(load())


def test_loading_imports_no_part_of_dbt(tmp_path, serve_config):
    serve_config(fleet(tmp_path, repo=manifest(model("a"))))
    add_native_row(resources.ledger(), "acme/repo", "run")
    script = (
        "import sys; from fsc_orchestration.defs.dbt.definitions import defs;"
        "defs.load_all_definitions(); print({'dbt', 'dagster_dbt'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_slots_worker_reads_no_manifest_and_no_ledger(tmp_path, serve_config):
    config = serve_config(fleet(tmp_path, repo=manifest(model("a"))))
    script = (
        "from dagster._core.definitions.reconstruct import ReconstructableRepository as Repository;"
        "location = Repository.for_module('fsc_orchestration.defs.dbt.definitions', 'defs');"
        "print(location.get_reconstructable_job('dbt_command').get_definition().name)"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "dbt_command"
    assert not config.home.exists()
