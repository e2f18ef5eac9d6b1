"""The bundled examples, built in a copy."""

import re
from datetime import date
from decimal import Decimal

import pytest
import sqlglot

from tests.dbt_package.projects import copy_of_bundled
from tests.dbt_package.snowflake_stand_in import snowflake_stand_in

LARGEST = "115792089237316195423570985008687907853269984665640564039457.584007913129639935"
CASH = "select month_end, rate_date, amount_usd from balance_sheet_usd where account = 'cash' order by 1"
CASH_IN_DOLLARS = [
    (date(2026, 1, 31), date(2026, 1, 30), Decimal("153000.00")),
    (date(2026, 2, 28), date(2026, 2, 27), Decimal("149055.07")),
    (date(2026, 3, 31), date(2026, 3, 31), Decimal("171140.38")),
]


def assert_examples_are_right(query):
    assert query(CASH) == CASH_IN_DOLLARS
    assert query(
        "select symbol, amount from token_transfers where block_number <= 102 order by block_number, 1"
    ) == [
        ("FERN", "2.5"),
        ("MOSS", "1.5"),
        ("MOSS", "0.000000000000000001"),
        ("MOSS", LARGEST),
    ]
    assert query("select * from token_recipients order by 1") == [("FERN", None), ("MOSS", 5)]
    assert query("select transfers from transfer_count") == [(8,)]


def test_the_examples_build_on_duckdb_and_merge_a_late_block(tmp_path):
    project = copy_of_bundled(tmp_path)
    project.dbt("build", "-s", "+tag:finance")
    assert project.query(CASH) == CASH_IN_DOLLARS

    project.dbt("build")
    assert_examples_are_right(project.query)
    assert project.query("select transfers, total_amount from token_totals order by 1")[0] == (3, "2.500075")
    nodes = project.artifact("manifest")["nodes"].values()
    assert len({node["docs"]["node_color"] for node in nodes if "docs" in node} - {None}) == 3

    project.query(
        """
        insert into transfer_logs
        select * replace (unnest([0, 9]) as log_index, '0x0' as amount_hex, '2026-03-03' as loaded_at)
        from transfer_logs where block_hex = '0x65'
        """
    )
    project.dbt("run", "-s", "token_transfers", "transfer_count")
    changed = project.query(
        "select log_index, amount from token_transfers where block_number = 101 order by 1"
    )
    assert changed == [(0, "0"), (9, "0")]
    assert project.query("from transfer_count") == [(9,)]


def test_a_stalled_feed_of_rates_fails_a_test_rather_than_converting(tmp_path):
    project = copy_of_bundled(tmp_path)
    project.query(
        f"""
        create schema accounting;
        create schema markets;
        create table accounting.balances as from '{tmp_path}/data/balances.csv';
        create table markets.exchange_rates as
        from '{tmp_path}/data/exchange_rates.csv' where rate_date < '2026-03-30'
        """
    )

    project.dbt("build", "-s", "+tag:finance", status=1, RAW_DATABASE="analytics")

    assert project.results()["not_null_month_end_rates_usd_per_gbp"]["failures"] == 1
    assert project.query("select rate_date from month_end_rates order by month_end") == [
        (date(2026, 1, 30),),
        (date(2026, 2, 27),),
        (None,),
    ]


@pytest.fixture(scope="module")
def snowflake(tmp_path_factory):
    with snowflake_stand_in() as stand_in:
        project = copy_of_bundled(tmp_path_factory.mktemp("bundled"), **stand_in.env)
        stand_in.answers["call "] = "select count(*) as row_count from dev.token_transfers"
        # fakesnow has no Snowpark.
        project.dbt("build", "--exclude", "token_totals")
        yield stand_in


def test_the_examples_build_on_fakesnow(snowflake):
    assert_examples_are_right(snowflake.query)


def test_the_procedure_wraps_its_query_and_is_called_by_name(snowflake):
    (text,) = (each for each in snowflake.statements if each.startswith("create or replace procedure"))
    query = re.search(r"resultset default \((.*)\);\s*begin", text, re.S)[1]

    assert sqlglot.parse_one(text, dialect="snowflake").kind == "PROCEDURE"
    assert sqlglot.parse_one(query, dialect="snowflake").named_selects == ["row_count"]
    assert f"call {snowflake.database}.dev.row_count('{snowflake.database}.dev.token_transfers')" in (
        snowflake.statements
    )


def test_the_aggregate_counts_a_person_once_across_partitions(snowflake):
    left, right = (snowflake.handlers["dev.private_count", 1]() for _ in range(2))
    for person in "abc":
        left.accumulate(person)
    for person in ("c", "d", None):
        right.accumulate(person)

    left.merge(right.aggregate_state)
    assert left.finish() is None

    left.accumulate("e")
    assert left.finish() == 5
