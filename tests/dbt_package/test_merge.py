"""Seeded random batches, each merged by real dbt with the range predicate and without it."""

import random
import re
from collections import Counter
from datetime import date, timedelta

import pytest

from tests.dbt_package.projects import Project
from tests.dbt_package.snowflake_stand_in import snowflake_stand_in

COLUMNS = [
    "block",
    "seen_at::date",
    "cast(seen_at as date)",
    "floor(block / 10)::bigint",
    "(seen_at - interval 1 day)::date",
]
SEEDS = {
    ("duckdb", "newest"): range(24),
    ("snowflake", "newest"): range(6),
    ("snowflake", "oldest"): range(3),
}
PREDICATES = {
    "ranges": (
        "block",
        [100, 101, 101, 102, 10**15],
        "(t.block between 100 and 102 or t.block between {0} and {0})",
    ),
    "nulls": ("block", [-1, 0, None], "(t.block between -1 and 0 or t.block is null)"),
    "empty": ("block", [], "(false)"),
    "dates": (
        "seen_at::date",
        [30, 31, 40],
        "(t.seen_at::date between '2026-01-31' and '2026-02-01'"
        " or t.seen_at::date between '2026-02-10' and '2026-02-10')",
    ),
    "capped": (
        "block",
        [1, 3, 50, 60, 1000],
        "(t.block between 1 and 3 or t.block between 50 and 60 or t.block between 1000 and 1000)",
    ),
}
WRONG_TYPES = {"text": "block::varchar", "moment": "seen_at", "fraction": "block + 0.5", "flag": "block > 1"}


def select_rows(rows):
    def spell(key, block, mark):
        if block is None:
            return f"({key}, null, {mark}, null)"
        return f"({key}, {block}, {mark}, '{date(2026, 1, 1) + timedelta(days=block % 1000)} 10:00:00')"

    values = ", ".join(spell(*row) for row in rows or [(0, 0, 0)])
    return f"""
        select id, block::bigint as block, mark, seen_at::varchar::timestamp as seen_at
        from (values {values}) as given (id, block, mark, seen_at) where {bool(rows)}
    """


def random_tables(seed):
    """A key keeps its block, though either side may not know it yet."""
    chance = random.Random(seed)
    blocks = [chance.choice([0, 100, 10**12]) + chance.randrange(-5, 300) for _ in range(150)]

    def rows(size, unknown, mark):
        keys = chance.sample(range(len(blocks)), size)
        return [(key, None if chance.random() < unknown else blocks[key], mark) for key in keys]

    return rows(100, 0.1, mark=0), rows([5, 120, 0, 1, 30][seed % 5], 0.2 * (seed % 3 == 2), mark=1)


@pytest.fixture(scope="module", params=SEEDS, ids="-".join)
def built(request, tmp_path_factory):
    kind, version = request.param
    project = Project(tmp_path_factory.mktemp("merge"), version).start("merges").install_package()
    with snowflake_stand_in() as snowflake:
        query, schema = project.query, "main"
        if kind == "snowflake":
            project.env |= snowflake.env
            query, schema = snowflake.query, "dev"
        for seed in SEEDS[request.param]:
            stored, batch = random_tables(seed)
            other = ["DBT_INTERNAL_DEST.id % 7 != 0"] * (seed % 2)
            ranged = ["dynamic_range_predicate", COLUMNS[(seed + seed // 5) % len(COLUMNS)], *other]
            for name, predicates in {f"plain_{seed}": other, f"ranged_{seed}": ranged}.items():
                query(f"create table {name} as {select_rows(stored)}")
                settings = f"unique_key='id', incremental_predicates={predicates}"
                # Models written for Snowflake often leave it out, since it is the default there.
                if predicates is other or seed % 3:
                    settings += ", incremental_strategy='merge'"
                model = f"{{{{ config(materialized='incremental', {settings}) }}}}{select_rows(batch)}"
                project.write({f"models/{name}.sql": model})
        query(f"create table unranged as {select_rows([(1, 1, 0), (2, 2, 0)])}")
        unranged = "{{ config(materialized='incremental', unique_key='id') }}" + select_rows([(2, 2, 1)])
        project.write({"models/unranged.sql": unranged})
        asked = {name: case[:2] for name, case in PREDICATES.items()}
        for name, (column, blocks) in (asked | {n: (c, [1, 2]) for n, c in WRONG_TYPES.items()}).items():
            query(f"create table in_{name} as {select_rows([(0, block, 0) for block in blocks])}")
            predicate = (
                f"fsc_utils.dynamic_range_predicate('{schema}.in_{name}', '{column}', 't', max_terms=3)"
            )
            model = f"select * from {schema}.in_{name} as t where {{{{ {predicate} }}}}"
            project.write({f"models/of_{name}.sql": model})
        project.dbt("run", status=1)
        yield project, query, SEEDS[request.param]


def test_the_merged_table_equals_a_plain_merges(built):
    project, query, seeds = built
    results = project.results()

    for seed in seeds:
        assert results[f"ranged_{seed}"]["status"] == "success", results[f"ranged_{seed}"]["message"]
        ranged, plain = (Counter(query(f"select * from {kind}_{seed}")) for kind in ("ranged", "plain"))
        assert ranged == plain, seed
        assert sum(mark for _, _, mark, _ in ranged) == len(random_tables(seed)[1])


def test_a_model_without_the_predicate_keeps_its_adapters_strategy(built):
    project, query, _ = built

    statement = (project.folder / "target/run/merges/models/unranged.sql").read_text().lower()

    assert ("delete from" in statement) == (query == project.query)
    assert query("select id, mark from unranged order by id") == [(1, 0), (2, 1)]


def test_the_merge_holds_at_most_50_ranges_and_the_other_predicates(built):
    project, _, _ = built

    merge = (project.folder / "target/run/merges/models/ranged_1.sql").read_text()

    assert len(re.findall(r"DBT_INTERNAL_DEST\.seen_at::date between", merge)) == 50
    assert "DBT_INTERNAL_DEST.id % 7 != 0" in merge


@pytest.mark.parametrize("name", PREDICATES)
def test_the_predicate_has_a_term_for_each_range(built, name):
    project, query, _ = built
    _, blocks, expected = PREDICATES[name]

    assert project.results()[f"of_{name}"]["compiled_code"].endswith(expected.format(10**15))
    assert query(f"select count(*) from of_{name}") == [(len(blocks),)]


@pytest.mark.parametrize("name", WRONG_TYPES)
def test_another_type_is_a_clear_error(built, name):
    assert "takes integers and dates" in built[0].results()[f"of_{name}"]["message"]


def test_the_override_that_serves_snowflake_alone_is_refused_on_duckdb_with_what_to_add(tmp_path):
    project = Project(tmp_path).start("merges").install_package()
    for_snowflake = (tmp_path / "macros/merge.sql").read_text().split("\n\n")[0]
    ranged = ["dynamic_range_predicate", "block"]
    settings = f"materialized='incremental', unique_key='id', incremental_predicates={ranged}"
    model = f"{{{{ config({settings}) }}}}{select_rows([(1, 5, 1)])}"
    project.write({"macros/merge.sql": for_snowflake, "models/events.sql": model})
    project.query(f"create table events as {select_rows([(1, 5, 0)])}")

    error = project.dbt("run", status=2)
    assert "needs duckdb__get_merge_sql and duckdb__get_incremental_default_sql" in error

    project.write({"macros/added.sql": re.search(r"\{% macro.*endmacro %}", error, re.S)[0]})
    project.dbt("run")
    assert project.query("select id, mark from events") == [(1, 1)]
