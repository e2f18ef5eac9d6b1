from graphlib import TopologicalSorter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsc_orchestration.dbt.manifest.lineage import Edge, Lineage, cut_cycles
from fsc_orchestration.dbt.manifest.parser import dotted, index_manifest, relation_key
from fsc_orchestration.dbt.runner.commands import plan_builds
from tests.dbt.manifests import data_test, manifest, model, source


def link(**repos):
    return Lineage({name: index_manifest(manifest(*nodes)) for name, nodes in repos.items()})


def parents(lineage, place):
    return [dotted(key) for key in lineage.parents(lineage.built[tuple(place.split("."))].node)]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        pytest.param(("ETHEREUM", "Core", "FACT_BLOCKS"), ("ethereum", "core", "fact_blocks"), id="case"),
        pytest.param(('"Db"', "`s`", '"T"'), ("db", "s", "t"), id="quotes"),
        pytest.param((None, "s", "t"), ("s", "t"), id="a warehouse without databases"),
    ],
)
def test_a_key_is_the_folded_relation(parts, expected):
    assert relation_key(*parts) == expected


def test_a_source_that_another_repo_builds_is_that_repos_asset():
    blocks, raw = source("ETH.CORE.FACT_BLOCKS"), source("bronze.api.raw")
    lineage = link(
        eth=[raw, source("bronze.api.unread"), model("core__fact_blocks", raw, place="eth.core.fact_blocks")],
        cross=[blocks, model("daily", blocks, place="cross.core.daily")],
    )

    assert parents(lineage, "cross.core.daily") == ["eth.core.fact_blocks"]
    assert lineage.built["eth", "core", "fact_blocks"].repo == "eth"
    assert list(lineage.outside) == [("bronze", "api", "raw")]


def test_one_package_model_in_sixteen_repos_is_sixteen_assets():
    lineage = link(
        **{f"r{n}": [model("logs", package="evm", place=f"chain{n}.core.logs")] for n in range(16)}
    )

    assert len({built.repo for built in lineage.built.values()}) == 16
    assert lineage.double_claims() == []


def test_two_repos_that_claim_relations_get_one_message():
    lineage = link(b=[model("x"), model("y"), model("z", "x")], a=[model("x"), model("y")])

    [problem] = lineage.double_claims()
    assert "db.main.x and 1 more: built by both a (models/x.sql) and b" in problem.what
    assert lineage.built["db", "main", "x"].repo == "a"
    assert parents(lineage, "db.main.z") == ["db.main.x"]


def test_ephemeral_models_pass_their_parents_on():
    hidden = [model("e1", "a", materialized="ephemeral"), model("e2", "e1", materialized="ephemeral")]
    lineage = link(repo=[model("a"), *hidden, model("b", "e2", "a")])

    assert len(lineage.built) == 2
    assert parents(lineage, "db.main.b") == ["db.main.a"]


def test_a_cycle_over_repos_is_cut_once_at_a_source_whatever_the_order():
    of_a, of_b = source("A.main.last"), source("B.main.only")
    repos = {
        "a": [of_b, model("first", of_b, place="a.main.first"), model("last", "first", place="a.main.last")],
        "b": [of_a, model("only", of_a, place="b.main.only")],
    }

    for order in (repos, dict(reversed(repos.items()))):
        [warning] = link(**order).cut_warnings()
        assert warning.what == "b.main.only reads a.main.last, which closes a cycle of 3 in a, b."
        assert parents(link(**order), "a.main.last") == ["a.main.first"]


def test_a_source_that_points_at_its_own_repo_links_unless_it_is_the_reader_itself():
    own = source("DB.MAIN.A")
    lineage = link(repo=[own, model("a", own), model("b", own)])

    assert (parents(lineage, "db.main.a"), parents(lineage, "db.main.b")) == ([], ["db.main.a"])


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), unique=True, max_size=30), st.integers(0, 15)
)
def test_cuts_leave_no_cycle_and_each_one_is_needed(pairs, firm):
    edges = [Edge((str(reader),), (str(parent),)) for reader, parent in pairs]
    cuts = cut_cycles(edges[firm:], edges[:firm])
    kept = [edge for edge in edges if edge not in cuts]

    def sort(some):
        sorter = TopologicalSorter()
        for reader, parent in some:
            sorter.add(reader, parent)
        return list(sorter.static_order())

    assert set(sort(kept)) == {key for edge in kept for key in edge}
    for cut in cuts:
        with pytest.raises(ValueError, match="cycle"):
            sort([*kept, cut])


def test_readers_are_found_through_views_and_other_repos():
    gold, daily = source("a.main.gold"), source("b.main.daily")
    lineage = link(
        a=[model("silver", place="a.main.silver"), model("gold", "silver", place="a.main.gold")],
        b=[gold, model("daily", gold, place="b.main.daily")],
        c=[daily, model("report", daily, place="c.main.report")],
        d=[model("apart", place="d.main.apart")],
    )

    assert lineage.repos_downstream([("a", "main", "silver")]) == {"a", "b", "c"}


def test_tests_belong_to_their_model_and_never_share_a_check():
    tests = [
        data_test("is ok", "a", "b", attached_node="model.own.a"),
        data_test("is-ok", "a"),
        data_test("relationship_in_dbt_1_4", "a", "b"),
        data_test("of_nothing"),
    ]
    index = index_manifest(manifest(model("a"), model("b"), *tests))

    assert {test.check: test.on and test.on[-1] for test in index.tests} == {
        "is_ok": "a",
        "is_ok_": "a",
        "relationship_in_dbt_1_4": "b",
        "of_nothing": None,
    }


def test_picked_assets_are_built_repo_by_repo_in_the_order_of_the_graph():
    of_a, of_b = source("a.main.first"), source("b.main.middle")
    last = model("last", of_b, "first", place="a.main.last")
    lineage = link(
        a=[of_b, model("first", place="a.main.first"), last, data_test("is_ok", last)],
        b=[of_a, model("middle", of_a, place="b.main.middle")],
    )

    builds = plan_builds(lineage, lineage.built.keys(), lineage.indexes["a"].tests)

    assert [(repo, *command.words[4:]) for repo, command in builds] == [
        ("a", "fqn:first,file:first.sql"),
        ("b", "fqn:middle,file:middle.sql"),
        ("a", "fqn:last,file:last.sql", "fqn:is_ok,resource_type:test"),
    ]
