import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsc_orchestration.dbt.manifest.parser import dotted, index_manifest
from fsc_orchestration.dbt.results.log_parser import LogText, locate
from tests.dbt.logs import FAILING, MANIFESTS, PASSING


def read(*chunks, target=None):
    text = LogText(target)
    for chunk in chunks:
        text.feed(chunk)
    text.end()
    return text


def shown(text):
    results = locate(text.results.values(), index_manifest(MANIFESTS["shop"]))
    return [(result.key and dotted(result.key), result.status) for result in results]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("OK created python table model core.lone .. [OK in 1.00s]", [("shop.core.lone", "built")]),
        ("OK snapshotted core.lone .. [SUCCESS 1 in 1.00s]", [("shop.core.lone", "built")]),
        ("OK created function core.lone .. [SUCCESS in 1.00s]", [("shop.core.lone", "built")]),
        ("OK created sql view model ARCHIVE.silver.orders  [OK]", [("archive.silver.orders", "built")]),
        ("OK created sql view model shop_dev.core.lone .. [OK]", [(None, "built")]),
        ("PARTIALLY created sql microbatch model core.lone  [PARTIAL]", [("shop.core.lone", "failed")]),
        (
            "SKIP relation core.lone due to ephemeral model error  [ERROR SKIP]",
            [("shop.core.lone", "skipped")],
        ),
        ("WARN 2 unique_lone_id .. [WARN 2 in 0.10s]", [("shop.core.lone", "warned")]),
        ("ERROR unique_lone_id .. [ERROR in 0.10s]", [("shop.core.lone", "failed")]),
        ("PASS unique_lone_id .. [PASS in 0.10s]", []),
        ("START sql view model core.lone .. [RUN]", []),
        ("ERROR STALE freshness of core.lone .. [ERROR STALE in 0.10s]", []),
        ("OK created batch 2027-01-01 of core.lone .. [OK in 0.10s]", []),
        ("OK hook: shop.on-run-end.0 .. [OK in 0.10s]", []),
        ("ERROR hook: shop.on-run-end.0 .. [ERROR in 0.10s]", []),
    ],
)
def test_a_line_gives_only_what_it_shows(line, expected):
    assert shown(read(f"2027-01-03T04:05:50.1234567Z 04:05:50  1 of 2 {line}".encode())) == expected


@given(st.lists(st.integers(0, len(FAILING)), max_size=8))
def test_where_the_chunks_end_makes_no_difference(ends):
    log, cuts = FAILING.encode(), [0, *sorted(ends), None]
    whole, pieces = read(log), read(*(log[cuts[n] : cuts[n + 1]] for n in range(len(cuts) - 1)))

    assert (pieces.results, pieces.error({})) == (whole.results, whole.error({}))


def test_the_last_try_of_a_model_counts():
    assert dict(shown(read(FAILING.encode(), PASSING.encode())))["shop.core.orders"] == "built"


def test_a_run_on_another_target_built_other_relations():
    assert len(shown(read(PASSING.encode(), target="prod"))) == 3
    assert shown(read(PASSING.encode(), target="dev")) == []


@pytest.mark.parametrize(
    "filler", [b"select 1 of 2 from orders\n" * 10_000, b"x" * 260_000], ids=["lines", "one"]
)
def test_a_log_of_50_mb_takes_little_memory(filler):
    tracemalloc.start()
    text = read(*[filler] * 200, FAILING.encode())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert len(text.results) == 5
    assert peak < 5_000_000
