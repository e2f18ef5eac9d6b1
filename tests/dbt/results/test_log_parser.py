import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsc_orchestration.dbt.manifest.parser import dotted, index_manifest, merge_indexes
from fsc_orchestration.dbt.results.locator import Locator
from fsc_orchestration.dbt.results.log_parser import LogParser
from tests.dbt.logs import FAILING, MANIFESTS, ONE_RUN_IN_EACH_FORMAT, PASSING, as_on_github
from tests.dbt.manifests import manifest, model, source


def read(*chunks, target=None):
    text = LogParser(target)
    for chunk in chunks:
        text.feed(chunk)
    text.end()
    return text


def located(text, index=None):
    return Locator(index or index_manifest(MANIFESTS["shop"])).results_of(text, {})


def shown(text, index=None):
    results = located(text, index)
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
        ("PASS unique_lone_id .. [PASS in 0.10s]", [("shop.core.lone", "passed")]),
        ("START sql view model core.lone .. [RUN]", []),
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


@pytest.mark.parametrize("log", ONE_RUN_IN_EACH_FORMAT.values(), ids=ONE_RUN_IN_EACH_FORMAT)
def test_every_format_gives_the_same_results(log):
    text = read(as_on_github(log + "##[error]Process completed with exit code 1.").encode(), target="prod")

    built, test, failed, _ = located(text)

    assert shown(text) == [
        ("shop.core.lone", "built"),
        ("shop.core.lone", "failed"),
        ("shop.silver.orders", "failed"),
        ("shop.core.orders", "skipped"),
    ]
    assert (built.seconds, built.finished_at.isoformat()) == (0.25, "2027-03-01T08:00:05.500000+00:00")
    assert (test.name, test.failing_rows) == ("unique_lone_id", 3)
    assert "Got 3 results" in test.message or "3 failed row" in test.message
    assert "Numeric value 'n/a' is not recognized" in failed.message
    assert text.error({}) == failed.message


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (
            "08:00:03  [ERROR]: in test unique_id (a.yml)\n08:00:03    Got 2 results\n08:00:03  Done. PASS=0",
            "[ERROR]: in test unique_id (a.yml)\nGot 2 results",
        ),
        (
            "08:00:03  dbt was unable to connect.\nThe database returned the following error:\n\n"
            "  >Database Error\n  250001: Incorrect username or password",
            "Database Error\n250001: Incorrect username or password",
        ),
        (
            "08:00:03  Encountered an error:\nRuntime Error\n  Could not find profile named 'shop'",
            "Encountered an error:\nRuntime Error\nCould not find profile named 'shop'",
        ),
        ("ModuleNotFoundError: No module named 'dbt'", "ModuleNotFoundError: No module named 'dbt'"),
        ("08:00:03  Warning in test unique_id (a.yml)\n", "Process completed with exit code 2."),
    ],
    ids=["a test", "dbt debug", "a profile", "another program", "only a warning"],
)
def test_the_error_is_the_most_telling_message(log, error):
    text = read(as_on_github(f"{log}\n##[error]Process completed with exit code 2.").encode())

    assert text.error({}) == error


@pytest.mark.parametrize(("printed", "count"), [("***", 3), ("***_eu", 3), ("dev", 0)])
def test_a_masked_target_could_be_ours(printed, count):
    assert len(shown(read(PASSING.replace("prod", printed).encode(), target="prod"))) == count


def test_fusion_names_its_target_after_its_results():
    log = ONE_RUN_IN_EACH_FORMAT["fusion"]

    assert shown(read(log.encode(), target="dev")) == []
    assert len(shown(read(log.replace("'prod'", "'dev'").encode(), PASSING.encode(), target="prod"))) == 3


@pytest.mark.parametrize(
    ("log", "is_unreadable"),
    [
        ("dbt-oss 3.0.0\n  core.lone: done", True),
        ("##[group]Run dbt --quiet build", True),
        ("08:00:01  Running with dbt=1.8.2\n08:00:02  Nothing to do. Try checking your model configs", False),
        ("08:00:01  Running with dbt=1.8.2\n08:00:02  Encountered an error:\nCompilation Error", False),
        ("Collecting dbt-core\nFailed model upload", False),
        (PASSING, False),
    ],
    ids=["a new format", "quiet", "nothing selected", "no compile", "no dbt", "results"],
)
def test_a_log_that_shows_dbt_and_no_result_is_unreadable(log, is_unreadable):
    assert read(as_on_github(log).encode()).is_unreadable is is_unreadable


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("08:00:01  1 of 1 WARN freshness of app.events ... [WARN in 0.10s]", "warned"),
        ("08:00:01  1 of 1 ERROR STALE freshness of app.events ... [ERROR STALE in 0.10s]", "failed"),
        ("     Stale [  0.10s] source app.EVENTS_V2 (last updated 3h ago)", "failed"),
    ],
)
def test_a_freshness_check_is_a_test_of_its_source(line, status):
    events = source("raw.app.events_v2") | {"unique_id": "source.own.app.events", "name": "events"}

    assert shown(read(line.encode()), index_manifest(manifest(events))) == [("raw.app.events_v2", status)]


def test_a_name_in_two_projects_goes_to_the_one_that_the_rest_of_the_log_fits():
    def project(folder, *names):
        return index_manifest(manifest(*(model(n, place=f"{folder}.main.{n}") for n in names)), folder)

    index = merge_indexes([project("a", "orders", "x", "y"), project("b", "orders", "refunds")])
    orders, refunds = (f"1 of 2 OK created view main.{n} .. [OK]\n".encode() for n in ("orders", "refunds"))

    assert shown(read(orders, refunds), index) == [("b.main.orders", "built"), ("b.main.refunds", "built")]
    assert shown(read(orders), index) == [(None, "built")]
