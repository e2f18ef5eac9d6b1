"""What each alert service receives through Apprise's own plugin for it."""

import json

import pytest

from fsc_orchestration.alerts.delivery import send_directly, send_test_alert
from fsc_orchestration.config import Config
from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.testing.github import Outcome
from tests.alerts.services import URLS

FAILS = Outcome("failure")
PAGERS = ["PagerDuty", "Opsgenie", "Jira"]
PINGS = "<!channel> <@U123> @everyone <at>all</at> [click](http://127.0.0.1/x)"
LINK = "https://github.com/acme/models/actions/runs/20711223344"
LONG_DIAGNOSIS = Diagnosis(
    job="run_dbt_jobs",
    step="Run dbt",
    failed=tuple(f"shop.silver.order_line_items_{n}" for n in range(9)),
    error="Database Error in model silver__orders: duplicate row. Values: " + '["0x3f_9a", 18.43], ' * 50,
    stale=tuple(f"shop.core.fact_order_events_{n}" for n in range(9)),
    readers=("acme/finance-models", "acme/growth-models"),
)


def config_for(url, folder):
    return Config(folder, folder, env={"FSC_ALERT_URLS": url})


@pytest.mark.parametrize("service", URLS)
def test_a_long_failure_is_cut_to_fit_and_keeps_its_link_and_every_line(rig, services, service):
    rig.configure(env={"FSC_ALERT_URLS": URLS[service]})
    rig.diagnosis = LONG_DIAGNOSIS
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.run_until("10:00:30")

    [text] = services.texts
    for words in (rig.slots()[0].run_url, "ingest failed", "duplicate row", "growth-models", "Last success"):
        assert words in text


@pytest.mark.parametrize("service", URLS)
@pytest.mark.parametrize("filler", ["word ", "*_[<&>]_* ", "数据库错误 ", "x", "line\n"])
def test_any_text_fits(tmp_path, services, service, filler):
    title, body = f"It failed {filler * 300}", f"{filler * 20_000}\nRun: {LINK}\n{filler * 100}"

    assert send_directly(config_for(URLS[service], tmp_path), Event.OPENED, "fsc-1", title, body)
    assert [LINK in text and "It failed" in text for text in services.texts] == [True]


def test_a_url_that_asks_for_long_messages_to_be_split_loses_nothing(tmp_path, services):
    config = config_for(f"{URLS['Pushover']}?overflow=split", tmp_path)

    assert send_directly(config, Event.OPENED, "fsc-1", "It failed", "word " * 300)
    assert "".join(services.texts).count("word") == 300


@pytest.mark.parametrize("service", ["Discord", "Pushover"])
@pytest.mark.parametrize("failures", [4, 60])
def test_a_digest_fits_and_accounts_for_every_failure(rig, services, service, failures):
    rig.configure(env={"FSC_ALERT_URLS": URLS[service]})
    rig.diagnosis = LONG_DIAGNOSIS
    rig.schedule(*(f"dbt_run_{n:02},0 * * * *" for n in range(failures)), script=FAILS)
    rig.run_until("10:00:30")

    [text] = services.texts
    named, linked = text.count(" failed\n"), text.count("/actions/runs/")
    assert f"{failures} new incidents" in text
    if failures == 4:
        assert (named, linked) == (4, 4)
    else:
        assert linked
        assert f"and {failures - named} more. `fsc status`" in text


@pytest.mark.parametrize("service", PAGERS)
def test_a_pager_gets_an_alert_each_and_closes_the_one_that_recovers(rig, services, service):
    rig.schedule("other,0 * * * *", script=FAILS)
    rig.schedule(
        "ingest,* * * * *", "other,0 * * * *", script=lambda run, _: FAILS if run == 1 else Outcome()
    )
    rig.configure(env={"FSC_ALERT_URLS": URLS[service]})
    rig.run_until("10:00:30")
    assert len(services.alerts) == 2

    rig.restart()
    rig.run_until("10:01:30")
    assert ["other failed" in str(alert) for alert in services.alerts.values()] == [True]


@pytest.mark.parametrize("service", PAGERS)
def test_a_pager_gets_a_notice_at_its_lowest_urgency_until_it_lapses(tmp_path, services, service):
    config = config_for(URLS[service], tmp_path)

    send_directly(config, Event.NOTICE, "fsc-1", "ingest is still paused")
    [alert] = services.alerts.values()
    assert alert.get("severity", alert.get("priority")) in {"info", "P5"}
    send_directly(config, Event.LAPSED, "fsc-1", "Resolved: ingest is still paused")
    assert not services.alerts


@pytest.mark.parametrize(
    "url",
    [
        "splunk://routing@key",
        "ilert://il1api0123456789abcdef",
        "signl4://teamsecret",
        "pagertree://int_0123456789",
    ],
)
def test_other_pagers_get_the_same_key_with_an_opening_and_its_recovery(tmp_path, services, url):
    for event in (Event.OPENED, Event.RECOVERED):
        send_directly(config_for(url, tmp_path), event, "fsc-1", f"It has {event}")

    assert ["fsc-1" in text.splitlines() for text in services.texts] == [True, True]


@pytest.mark.parametrize("url", [*URLS.values(), "opsgenie://key?action=note&alias=mine"])
def test_a_test_alert_passes_only_when_the_service_took_it(tmp_path, services, url):
    [(_, delivered)] = send_test_alert(config_for(url, tmp_path))
    assert delivered
    assert "Test alert" in services.texts[0]
    assert not services.alerts

    services.is_up = False
    [(_, delivered)] = send_test_alert(config_for(url, tmp_path))
    assert not delivered


def test_teams_gets_a_blank_line_for_each_line_break(tmp_path, services):
    send_directly(config_for(URLS["Teams"], tmp_path), Event.OPENED, "fsc-1", "Title", "one\ntwo\n\nthree")

    assert "one\n\ntwo\n\nthree" in services.texts[0]


@pytest.mark.parametrize("url", ["json://hook.invalid/", URLS["Slack"], URLS["Discord"], URLS["Teams"]])
def test_log_text_is_bounded_and_pings_nobody(rig, services, url):
    rig.configure(env={"FSC_ALERT_URLS": url})
    names = tuple(f"model_{n}" for n in range(500))
    rig.diagnosis = Diagnosis(step=PINGS, error=f"\x1b[31m{PINGS} " * 9999, failed=names, stale=names)
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.run_until("10:00:30")

    [text] = services.texts
    assert all(words in text for words in ("channel", "model_0", "and 495 more", "Last success"))
    assert not any(mark in text for mark in ("<!channel>", "<@U", "@everyone", "<at>", "](", "[31m"))
    assert len(json.dumps(services.received, ensure_ascii=False)) < 3000
