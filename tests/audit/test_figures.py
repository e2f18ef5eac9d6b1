"""The audit finds what was planted, and never more. The clock is made up, so waiting costs nothing."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from fsc_orchestration.audit import reader as reading
from fsc_orchestration.audit.lateness import Lateness, match_runs, summarize
from fsc_orchestration.audit.reader import Reader
from fsc_orchestration.audit.report import Note, audit_repos
from fsc_orchestration.github.auth import Token
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.rate_limit import DEFAULT_CREDENTIAL
from fsc_orchestration.github.session import Session
from fsc_orchestration.testing.github import FakeGitHub, Fault
from fsc_orchestration.times import parse_instant
from tests.audit.planting import JOBS, Past, failing, on_cron
from tests.simulation.parts import Clock, InlineExecutor, MemoryTransport

NOW = parse_instant("2027-03-01T12:30Z")
LOAD = "acme/models/load"
HOURLY, DAILY = "0 * * * *", "0 6 * * *"


@pytest.fixture
def past():
    return Past(FakeGitHub(Clock(NOW)), NOW)


def audited(past):
    past.settle()
    clock = past.github.clock
    token = Token("ghp_a", DEFAULT_CREDENTIAL)
    session = Session(
        "http://127.0.0.1", MemoryTransport(past.github, clock.sleep), lambda repo: token, clock
    )
    reader = Reader(GitHub(session), clock.sleep)
    return audit_repos(reader, reader.repos_of("acme"), past.ago(30), NOW, InlineExecutor(), lambda *_: None)


def figures(past):
    [workflow] = audited(past).workflows
    return (
        workflow.slots,
        workflow.never_ran,
        workflow.lateness and workflow.lateness.worst_seconds,
        workflow.notes,
    )


def test_planted_delays_drops_and_failures_are_recovered(past):
    past.commit(LOAD, on_cron(HOURLY), script=failing(every=100))
    past.fire(LOAD, HOURLY, (31, 30))
    past.fire(
        LOAD,
        HOURLY,
        (30, 0),
        lambda n: None if n % 50 == 7 else 2400 if n == 99 else 900 if n % 10 == 3 else 120,
    )
    past.fire(LOAD, "30 3 * * *", event="workflow_dispatch")

    result = audited(past)

    [workflow] = result.workflows
    assert (workflow.slots, workflow.never_ran, workflow.runs, workflow.failed) == (719, 15, 705, 7)
    assert workflow.lateness == result.lateness == Lateness(120, 900, 2400)
    assert (workflow.notes, result.would_move) == ([], 1)


def test_a_slot_whose_run_may_still_come_is_not_called_dropped(past):
    past.cron(LOAD, "0 10 * * *", delay=lambda n: 3 * 3600)

    assert figures(past) == (29, 0, 3 * 3600, [])


def test_more_than_a_thousand_runs_are_all_counted(past):
    past.cron(LOAD, "*/20 * * * *", delay=lambda n: None if n == 200 else 30)

    assert figures(past) == (2157, 1, 30, [])


def test_a_delay_longer_than_the_interval_is_ambiguous_and_no_drop(past):
    past.cron(LOAD, HOURLY, delay=lambda n: 4500 if n == 100 else 60)

    assert figures(past) == (719, 0, 900, [Note.AMBIGUOUS])


@pytest.mark.parametrize("seed", range(200))
def test_no_figure_is_ever_more_than_the_truth(seed):
    random = Random(seed)
    gap, longest = random.choice([5, 20, 60, 1440]), random.choice([3, 25, 55, 200])
    slots = [NOW - timedelta(minutes=gap * number) for number in range(200, 0, -1)]
    delays = {slot: random.randrange(longest * 60) for slot in slots if random.random() > 0.1}
    runs = {slot: at for slot, late in delays.items() if (at := slot + timedelta(seconds=late)) <= NOW}

    match = match_runs(slots, sorted(runs.values()), NOW)

    found, truth = summarize(match.delays), summarize([delays[slot] for slot in runs])
    assert len(match.never_ran) <= len(slots) - len(delays)
    assert all(getattr(found, name) <= getattr(truth, name) for name in Lateness.__struct_fields__)
    if longest <= gap and not match.ambiguous:
        assert (found, match.never_ran) == (truth, [own for own in slots[: match.slots] if own not in delays])


@pytest.mark.parametrize(
    "made", [10, 20, 40], ids=["merged at once", "merged later", "made before the period"]
)
def test_an_edited_cron_counts_only_from_its_first_run(past, made):
    past.commit(LOAD, on_cron("0 1 * * *"))
    past.commit(LOAD, on_cron(HOURLY), days=made, merged=10)
    past.fire(LOAD, "30 1 * * *", (32, 10))
    past.fire(LOAD, HOURLY, (10, 0))

    assert figures(past) == (239, 0, 60, [Note.EDITED])


def test_a_cron_that_was_taken_out_and_put_back_has_no_drops_between(past):
    for days, text in ((100, on_cron(DAILY)), (20, "on: push\n" + JOBS), (10, on_cron(DAILY))):
        past.commit(LOAD, text, days)
    past.fire(LOAD, DAILY, (32, 20))
    past.fire(LOAD, DAILY, (10, 0))

    assert figures(past) == (10, 0, 60, [Note.EDITED])


def test_a_rewritten_history_is_not_taken_for_an_edit(past):
    past.cron(LOAD, DAILY)
    past.settle()
    repo = past.github.repos_by_name["acme/models"]
    repo.head_at = lambda _: "f" * 40

    assert figures(past) == (30, 0, 60, [])


def test_an_edit_that_leaves_the_cron_alone_changes_nothing(past):
    past.cron(LOAD, DAILY)
    past.commit(LOAD, on_cron(DAILY) + "      - run: dbt test\n", days=5)

    assert figures(past) == (30, 0, 60, [])


@pytest.mark.parametrize(
    ("state", "spans", "expected"),
    [
        ("disabled_inactivity", [(32, 20)], (10, 0, 60, [Note.DISABLED_BY_GITHUB])),
        ("disabled_manually", [], (None, None, None, [Note.SWITCHED_OFF])),
        ("active", [(32, 20), (10, 0)], (30, 10, 60, [Note.LONG_GAP])),
        ("active", [(10, 0)], (10, 0, 60, [Note.SHORTER])),
        ("active", [(40, 35)], (30, 30, None, [Note.LONG_GAP, Note.NO_RUNS])),
        ("active", [], (None, None, None, [Note.NO_RUNS])),
    ],
)
def test_a_workflow_that_did_not_run_all_the_time(past, state, spans, expected):
    past.commit(LOAD, on_cron(DAILY), state=state)
    for span in spans:
        past.fire(LOAD, DAILY, span)

    assert figures(past) == expected


@pytest.mark.parametrize("cron", ["* * * * *", "0 6 */2 * 1", "0 61 * * *"])
def test_no_slot_is_counted_for_a_cron_that_github_may_read_otherwise(past, cron):
    past.commit(LOAD, on_cron(cron))
    past.fire(LOAD, "0 6 * * 1")

    result = audited(past)

    [workflow] = result.workflows
    assert (workflow.never_ran, result.would_move) == (None, 0)
    assert {Note.UNCLEAR_CRON, Note.STAYS} <= set(workflow.notes)


def test_only_workflows_whose_cron_can_run_are_audited(past):
    past.cron(LOAD, DAILY)
    past.commit("acme/models/ci", "on: push")
    past.commit("acme/fork/load", on_cron(DAILY), state="disabled_fork")
    past.commit("acme/old/load", on_cron(DAILY))
    past.commit("globex/models/load", on_cron(DAILY))
    past.github.repos_by_name["acme/old"].archived = True
    past.github.people.add("acme")

    result = audited(past)

    assert (result.repos, [(own.repo, own.workflow) for own in result.workflows]) == (
        2,
        [("acme/models", "load.yml")],
    )


@pytest.mark.parametrize(
    "fault", [Fault.LIMIT_403, Fault.LIMIT_429_NO_RETRY_AFTER, Fault.UNAVAILABLE, Fault.DROP_BEFORE]
)
def test_a_limit_is_waited_out_and_a_passing_fault_is_tried_again(past, fault):
    past.cron(LOAD, DAILY)
    past.github.inject(fault, on="read", repo="acme/models")

    assert figures(past) == (30, 0, 60, [])
    _, refused, again, *_ = past.github.requests
    assert again.at - refused.at >= timedelta(seconds=60 if "limit" in fault else 1)


def test_no_endpoint_is_asked_more_than_github_allows_in_a_minute(past):
    for number in range(1000):
        past.github.add_repo(f"acme/r{number}")

    assert audited(past).repos == 1000
    minutes = Counter(
        (seen.at - NOW) // timedelta(minutes=1) for seen in past.github.requests if "actions" in seen.path
    )
    assert max(minutes.values()) == reading.READS_PER_MINUTE < 900


def test_the_last_of_the_hourly_budget_is_left_and_the_rest_is_named_as_unread(past):
    for number in range(10):
        past.cron(f"acme/r{number}/load", DAILY)
    past.github.hourly_limit = 50

    result = audited(past)

    assert past.github.counted_requests < 50
    assert len(result.workflows) + len(result.unread) == 10
    assert "rate limit" in result.unread[0].reason
