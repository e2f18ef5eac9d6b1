"""cronsim, which copies Debian's cron, is a second opinion on the cron engine."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import given, settings
from hypothesis import strategies as st

from fsc_orchestration.schedules.cron import DAY, HOUR, MINUTE, MONTH, WEEKDAY, parse_cron
from fsc_orchestration.schedules.model import Mistake

START = datetime(2027, 1, 1, tzinfo=UTC)


def ours(cron, start=START, timezone="UTC"):
    return list(islice(parse_cron(cron).instants(timezone, start + timedelta(seconds=1)), 12))


def theirs(cron, start=START, timezone="UTC"):
    return [at.astimezone(UTC) for at in islice(CronSim(cron, start.astimezone(ZoneInfo(timezone))), 12)]


def fields(field, *extras, open_steps=True):
    value, step = st.integers(field.low, field.high), st.integers(1, field.size + 5)
    ascending = st.lists(value, min_size=2, max_size=2, unique=True).map(
        lambda ends: "{}-{}".format(*sorted(ends))
    )
    terms = [value.map(str), ascending, st.builds("{}/{}".format, ascending, step)]
    terms += [st.just(word) for word in (*extras, *(name[:3] for name in field.names[:2]))]
    if open_steps:
        terms += [st.builds("*/{}".format, step), st.builds("{}/{}".format, value, step)]
    return st.just("*") | st.lists(st.one_of(terms), min_size=1, max_size=3).map(",".join)


@settings(max_examples=300)
@given(
    words=st.tuples(
        fields(MINUTE),
        fields(HOUR),
        fields(DAY, "L", open_steps=False),
        fields(MONTH),
        fields(WEEKDAY, "7", "5L", open_steps=False),
    ),
    days=st.integers(0, 2000),
    timezone=st.sampled_from(["UTC", "Asia/Kolkata"]),
)
def test_both_give_the_same_times(words, days, timezone):
    cron, start = " ".join(words), START + timedelta(days=days)
    try:
        expected = theirs(cron, start, timezone)
    except CronSimError:  # Its month has no such day. We agree, unless a weekday still fires.
        if words[4] == "*":
            with pytest.raises(Mistake, match="never fires"):
                parse_cron(cron)
        return

    assert ours(cron, start, timezone) == expected


@pytest.mark.parametrize(
    ("cron", "as_we_read_it"),
    [
        pytest.param("0 0 * * 1/2", "0 0 * * 1,3,5", id="a weekday step stops before Sunday"),
        pytest.param("0 0 */2 * 1", "0 0 1-31/2 * 1", id="a stepped day or a weekday is enough"),
    ],
)
def test_where_we_follow_snowflake_instead(cron, as_we_read_it):
    assert ours(cron) == theirs(as_we_read_it) != theirs(cron)


def test_a_range_may_wrap_only_here():
    with pytest.raises(CronSimError):
        theirs("0 22-2 * * *")

    assert ours("0 22-2 * * *") == theirs("0 22,23,0-2 * * *")


def test_a_repeated_time_fires_an_hour_later_here_as_in_dagster():
    night = ("30 1 * * *", datetime(2027, 11, 7, tzinfo=UTC), "America/New_York")

    assert ours(*night)[0] - theirs(*night)[0] == timedelta(hours=1)
    assert ours(*night)[1:] == theirs(*night)[1:]
