from datetime import timedelta
from itertools import islice

import pytest

from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.due_times import next_slot, slots_between
from fsc_orchestration.schedules.model import Mistake, Schedule, Trigger
from fsc_orchestration.times import parse_instant


def first(count, cron, start="2027-01-01", timezone="UTC"):
    instants = parse_cron(cron).instants(timezone, parse_instant(start))
    return [f"{instant:%m-%d %H:%M}" for instant in islice(instants, count)]


@pytest.mark.parametrize(
    ("cron", "minutes"),
    [
        pytest.param("7/13 * * * *", (7, 20, 33, 46, 59), id="start and step"),
        pytest.param("59/5 * * * *", (59,), id="a start at the maximum"),
        pytest.param("5-5 * * * *", (5,), id="a range of one"),
        pytest.param("*/95 * * * *", (0,), id="a step beyond the field"),
        pytest.param("04-49/15 * * * *", (4, 19, 34, 49), id="a leading zero"),
        pytest.param("58-1 * * * *", (0, 1, 58, 59), id="a range that wraps"),
        pytest.param("5, 35 * * * *", (5, 35), id="a space after a comma"),
    ],
)
def test_minutes(cron, minutes):
    assert parse_cron(cron).minutes == minutes


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        pytest.param("0 0 L * *", ["01-31", "02-28", "03-31"], id="last day"),
        pytest.param("0 0 * * 5L", ["01-29", "02-26", "03-26"], id="last Friday"),
        pytest.param("0 0 5 * MON", ["01-04", "01-05", "01-11"], id="day or weekday"),
        pytest.param("0 0 */2 * 1", ["01-01", "01-03", "01-04"], id="a stepped day or weekday"),
        pytest.param("0 0 * * 1/2", ["01-01", "01-04", "01-06"], id="a weekday step leaves Sunday out"),
        pytest.param("0 0 * * 7", ["01-03", "01-10", "01-17"], id="7 is Sunday"),
        pytest.param("0 0 1 mar,Sep *", ["03-01", "09-01", "03-01"], id="names"),
        pytest.param("0 0 29 2 *", ["02-29"] * 3, id="leap day"),
        pytest.param("@monthly", ["01-01", "02-01", "03-01"], id="a nickname"),
    ],
)
def test_days(cron, days):
    assert first(3, cron) == [f"{day} 00:00" for day in days]


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        pytest.param(
            "30 2 * * *", "2027-03-14", ["03-14 07:00", "03-15 06:30"], id="skipped: once, at 03:00"
        ),
        pytest.param("30 1 * * *", "2027-11-07", ["11-07 06:30", "11-08 06:30"], id="repeated: once"),
        pytest.param("30 1 * * *", "2027-11-07T05:45Z", ["11-07 06:30", "11-08 06:30"], id="restart between"),
        pytest.param("30 1 * * *", "2027-11-07T06:31Z", ["11-08 06:30", "11-09 06:30"], id="restart after"),
        pytest.param("30 * * * *", "2027-11-07T05:00Z", ["11-07 05:30", "11-07 06:30"], id="hourly: both"),
    ],
)
def test_clock_changes(cron, start, expected):
    assert first(2, cron, start, "America/New_York") == expected


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("17 47 * * *", 'write "17,47 * * * *"'),
        ("60 * * * *", "minutes run from 0 to 59"),
        ("9 * * *", "has 4 fields"),
        ("0 0 0 * * *", "has 6 fields"),
        ("0 9 * * * Europe/Paris", "timezone column"),
        ("*/0 * * * *", "step of 0"),
        ("5,,6 * * * *", "stray comma"),
        ("0 0 30,31 2 *", "never fires"),
        ("0 0 * * L", "weekday"),
        ("\u0665 * * * *", "minute"),
        ("1," * 300 + "1 * * * *", "longer than 500"),
    ],
)
def test_a_bad_expression_says_what_is_wrong(cron, words):
    with pytest.raises(Mistake) as raised:
        parse_cron(cron)

    assert words in str(raised.value)


def test_rows_that_share_an_instant_give_one_slot_and_the_window_is_half_open():
    hourly, twice = Trigger(cron="0 * * * *"), Trigger(cron="0,30 * * * *")
    schedule = Schedule(repo="acme/models", workflow="load", triggers=(hourly, twice))
    start = parse_instant("2027-01-01")
    half_past = start + timedelta(minutes=30)

    assert list(slots_between(schedule, start, start + timedelta(hours=1))) == [
        (start, hourly),
        (half_past, twice),
    ]
    assert next_slot(schedule, start) == half_past
