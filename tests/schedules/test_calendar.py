"""`#`, `LW`, `jitter` and `a & b`, from the CSV to the slots."""

from datetime import UTC, datetime, timedelta
from itertools import takewhile

import msgspec
import pytest
from cronsim import CronSim

from fsc_orchestration.config import Repo
from fsc_orchestration.schedules.due_times import dagster_cron, next_slot, slots_between
from fsc_orchestration.schedules.lint import check_joins, check_order
from fsc_orchestration.schedules.loader import read_csv
from fsc_orchestration.schedules.model import Key, Schedule

START, END = datetime(2027, 1, 1, tzinfo=UTC), datetime(2031, 1, 1, tzinfo=UTC)


def load(*rows, repo="acme/models"):
    return read_csv(
        Repo(name=repo), "a.csv", "\n".join(["workflow_name,workflow_schedule,jitter,after", *rows]), []
    )


def times(schedule, end=END):
    return [at for at, _ in slots_between(schedule, START, end)]


def dagsters_ticks(schedule, end):
    from dagster._utils.schedules import schedule_execution_time_iterator

    ticks = schedule_execution_time_iterator(START.timestamp(), *dagster_cron(schedule))
    return list(takewhile(lambda tick: tick < end, ticks))


@pytest.mark.parametrize("cron", ["0 7 * * 1#1", "0 7 * * FRI#5", "0 7 LW * *", "0 7 * 2 0#2"])
def test_another_library_gives_the_same_days(cron):
    theirs = list(takewhile(lambda at: at < END, CronSim(cron, START)))

    assert times(load(f"a,{cron}").schedules[0]) == theirs


@pytest.mark.parametrize(
    ("row", "days"),
    [
        ("0 7 * * 1#1", 400),
        ('"0 7 15 * 1#1,5L,3"', 90),
        ('"5,55 * * * *",40m', 2),
        ("50 23 * * *,3h", 5),
        ("0 9 * * 1,1h", 30),
    ],
)
def test_dagster_ticks_at_our_slots(row, days):
    (schedule,), end = load(f"a,{row}").schedules, START + timedelta(days=days)

    assert dagsters_ticks(schedule, end) == times(schedule, end) != []


def test_dagster_has_a_tick_for_every_last_workday():
    (schedule,), end = load("a,0 7 LW * *").schedules, START + timedelta(days=365)

    assert set(times(schedule, end)) < set(dagsters_ticks(schedule, end))


@pytest.mark.parametrize(
    ("row", "severity", "said"),
    [
        ("a,0 7 1-7 * 1", "warning", '"0 7 * * 1#1"'),
        ("a,0 7 15-21 * FRI", "warning", '"0 7 * * 5#3"'),
        ("a,0 7 25-31 * 5", "warning", '"0 7 * * 5L"'),
        ("a,0 7 1-7 * */7", "warning", '"0 7 * * 0#1"'),
        ("a,0 7 * * 1#6", "error", "from 1 to 5"),
        ("a,0 7 * * *,13h", "error", "over 12 hours"),
        ("a,,,b &", "error", "& between them"),
        ("a,,,b | c", "error", "give each a row"),
    ],
)
def test_a_slip_is_named_with_its_fix(row, severity, said):
    (problem,) = load(row).problems

    assert (problem.severity, said in str(problem)) == (severity, True)


def test_jitter_is_stable_within_its_bound_and_differs_between_repos():
    schedules = [load("a,0 * * * *,20m", repo=f"acme/r{n}").schedules[0] for n in range(40)]
    minutes = [{at.minute for at in times(each, START + timedelta(hours=3))} for each in schedules]

    assert all(len(own) == 1 and max(own) < 20 for own in minutes)
    assert len(set.union(*minutes)) > 12
    assert load("a,0 * * * *,20m", repo="ACME/r0").schedules[0].triggers == schedules[0].triggers
    assert all(
        next_slot(s, START - timedelta(seconds=1)) == times(s, START + timedelta(hours=1))[0]
        for s in schedules
    )


def test_separate_rows_get_a_hint_only_when_their_workflows_are_due_together():
    (hint,) = check_joins([load("a,0 10 * * *", "b,0 10 * * *", "c,,,a", "c,,,b")])

    assert '"a & b"' in hint.fix
    assert list(check_joins([load("a,0 10 * * *", "b,0 22 * * *", "c,,,a", "c,,,b")])) == []


def test_each_name_of_a_join_is_checked_for_cycles_and_spelling():
    problems = check_order([load("a,0 10 * * *", "b,,,c", "c,,,a & b", "d,,,a&&nope")])

    assert sorted(problem.workflow for problem in problems) == ["b", "c", "d"]


def test_a_schedule_that_was_stored_without_these_reads_as_before():
    stored = (
        '{"repo":"o/r","workflow":"b","triggers":[{"cron":null,"after":["o/r","a"]},{"cron":"0 7 * * *"}]}'
    )
    schedule = msgspec.json.decode(stored, type=Schedule)

    assert (schedule.upstream, next_slot(schedule, START).hour) == ([Key("o/r", "a")], 7)
