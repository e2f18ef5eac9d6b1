"""Dagster's ticks are the history that people see, so they must be our slots."""

from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from dagster._utils.schedules import schedule_execution_time_iterator
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fsc_orchestration.schedules.cron import DAY, HOUR, MINUTE, MONTH, WEEKDAY, parse_cron
from fsc_orchestration.schedules.due_times import dagster_cron, next_slot, slots_between
from fsc_orchestration.schedules.model import Mistake, Schedule, Trigger

CLOCK_CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Europe/London", "2027-03-28T01:00Z"),
    ("Europe/London", "2027-10-31T01:00Z"),
    ("Europe/Berlin", "2027-03-28T01:00Z"),
    ("Europe/Berlin", "2027-10-31T01:00Z"),
    ("Europe/Helsinki", "2027-03-28T01:00Z"),
    ("Europe/Helsinki", "2027-10-31T01:00Z"),
    ("Australia/Adelaide", "2027-04-03T16:30Z"),
    ("Australia/Adelaide", "2027-10-02T16:30Z"),
]


def fields(field, *extras, high=None):
    number = st.integers(field.low, high or field.high).map(str)
    value = number | st.sampled_from([name[:3] for name in field.names]) if field.names else number
    step = st.integers(1, field.size + 5)
    term = st.one_of(
        value,
        st.builds("*/{}".format, step),
        st.builds("{}/{}".format, value, step),
        st.builds("{}-{}".format, value, value),
        st.builds("{}-{}/{}".format, value, value, step),
        st.sampled_from([f"{field.high}/2", *extras]),
    )
    return st.just("*") | st.lists(term, min_size=1, max_size=3).map(",".join)


any_cron = st.builds(
    "{} {} {} {} {}".format,
    fields(MINUTE),
    fields(HOUR),
    fields(DAY, "L", "29", "30", "31"),
    fields(MONTH, "2"),
    fields(WEEKDAY, "5L", "SUNL", high=7),
)
small_hours_cron = st.builds(
    "{} {} * * {}".format,
    fields(MINUTE),
    fields(HOUR) | st.sampled_from(["1", "2", "3", "1-3", "0-23"]),
    st.sampled_from(["*", "0", "SAT,SUN"]),
)


def schedule_of(crons, timezone="UTC"):
    triggers = tuple(Trigger(cron=cron, timezone=timezone) for cron in crons)
    return Schedule(repo="acme/models", workflow="load", triggers=triggers)


def assert_agreement(schedule, start, count):
    ticks = schedule_execution_time_iterator(start.timestamp(), *dagster_cron(schedule))
    theirs = [tick.astimezone(UTC) for tick in islice(ticks, count)]

    assert [
        due_at for due_at, _ in slots_between(schedule, start, theirs[-1] + timedelta(seconds=1))
    ] == theirs
    assert [next_slot(schedule, tick) for tick in theirs[:-1]] == theirs[1:]


@settings(max_examples=300)
@given(
    crons=st.lists(any_cron, min_size=1, max_size=2),
    timezone=st.sampled_from(["UTC", "Asia/Kolkata", "America/Los_Angeles"]),
    start=st.datetimes(datetime(2026, 1, 1), datetime(2033, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
)
def test_slots_are_dagsters_ticks(crons, timezone, start):
    try:
        for cron in crons:
            parse_cron(cron)
    except Mistake as mistake:
        assume("never fires" not in mistake.what)
        raise

    assert_agreement(schedule_of(crons, timezone), start.replace(microsecond=0), count=12)


@settings(max_examples=100)
@given(cron=small_hours_cron, change=st.sampled_from(CLOCK_CHANGES), minutes_before=st.integers(-60, 180))
def test_slots_are_dagsters_ticks_when_clocks_change(cron, change, minutes_before):
    timezone, instant = change
    start = datetime.fromisoformat(instant) - timedelta(minutes=minutes_before)

    assert_agreement(schedule_of([cron], timezone), start, count=25)


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("*/20 5/11 * JAN-MAR mon-fri", ["*/20 5/11 * JAN-MAR mon-fri"]),
        ("0 0 10-20 * TUE,THU", ["0 0 10-20 * TUE,THU"]),
        ("0 0 L * *", ["0 0 L * *"]),
        ("59/5 * * * *", ["59 * * * *"]),
        ("5-5 * * * *", ["5 * * * *"]),
        ("0 0 * * 5L", ["0 0 * * L5"]),
        ("0 0 1 * 1,5L", ["0 0 1 * *", "0 0 * * 1", "0 0 * * L5"]),
        ("0 0 31 4 1", ["0 0 * 4 1"]),
    ],
)
def test_an_expression_is_rewritten_only_where_dagster_would_misread_it(cron, expected):
    assert dagster_cron(schedule_of([cron])) == (expected, "UTC")


def test_dagster_gets_the_rows_of_the_first_zone():
    triggers = (
        Trigger(cron="0 9 * * *", timezone="Asia/Tokyo"),
        Trigger(cron="0 8 * * *"),
        Trigger(cron="0 7 * * *", timezone="Asia/Tokyo"),
    )
    schedule = Schedule(repo="acme/models", workflow="load", triggers=triggers)

    assert dagster_cron(schedule) == (["0 9 * * *", "0 7 * * *"], "Asia/Tokyo")
