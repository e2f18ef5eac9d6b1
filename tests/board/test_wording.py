from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from fsc_orchestration.board.wording import cron_in_words, local_time


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("* * * * *", "Every minute"),
        ("*/15 * * * *", "Every 15 minutes"),
        ("2-59/5 * * * *", "Every 5 minutes from :02"),
        ("5,35 * * * *", "Hourly at :05 and :35"),
        pytest.param("*/25 * * * *", "Hourly at :00, :25 and :50", id="a step that does not divide the hour"),
        ("10 */4 * * *", "Every 4 hours from 00:10 UTC"),
        ("0 */5 * * *", "Hourly at :00, in hours 0, 5, 10, 15 and 20 UTC"),
        ("*/10 9-17 * * MON-FRI", "Every 10 minutes, 09:00 to 17:50, every Monday to Friday UTC"),
        ("@daily", "Daily at 00:00 UTC"),
        ("30 2,14 * * 0", "Every Sunday at 02:30 and 14:30 UTC"),
        ("0 6 1,L * *", "On day 1 and the last day of the month at 06:00 UTC"),
        ("0 6 * * 5L", "On the last Friday of the month at 06:00 UTC"),
        pytest.param("0 6 1 * 1", "On day 1 of the month and every Monday at 06:00 UTC", id="either day"),
        ("0 7 * * MON#2", "On the second Monday of the month at 07:00 UTC"),
        ("0 7 LW * *", "On the last weekday of the month at 07:00 UTC"),
        ("0 0 29 2 *", "On day 29 of February at 00:00 UTC"),
        ("0 0 * 6-8 *", "Daily in June to August at 00:00 UTC"),
    ],
)
def test_a_cron_in_words(cron, words):
    assert cron_in_words(cron) == words


@pytest.mark.parametrize(
    ("instant", "words"),
    [
        pytest.param("2027-01-05T04:59Z", "23:59", id="today there, though tomorrow in UTC"),
        ("2027-01-05T05:00Z", "Tue 5 Jan 00:00"),
        ("2026-12-31T12:00Z", "Thu 31 Dec 2026 07:00"),
    ],
)
def test_a_time_has_a_date_unless_it_is_the_viewers_today(instant, words):
    now = datetime(2027, 1, 4, 15, tzinfo=UTC)
    assert local_time(datetime.fromisoformat(instant), now, ZoneInfo("America/New_York")) == words
