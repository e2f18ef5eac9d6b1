"""The outbox, routes, sinks and the heartbeat."""

import logging
from datetime import timedelta

import pytest

from fsc_orchestration.alerts.delivery import routing_gaps, send_directly, send_test_alert
from fsc_orchestration.alerts.monitor import Monitor
from fsc_orchestration.alerts.sinks import all_sinks
from fsc_orchestration.config import AlertSettings, Config
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.model import Diagnosis
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.ledger.system_state import Heartbeat
from fsc_orchestration.testing.github import Outcome
from tests.health.watched import WatchedRig
from tests.health.webhook import PASSWORD
from tests.servers import postgres

FAILS = Outcome("failure")
FAILED, RECOVERED = "acme/models/ingest failed", "acme/models/ingest has recovered"


def fail_then_pass(rig):
    rig.schedule("ingest,* * * * *", script=lambda run, attempt: FAILS if run == 1 else Outcome())
    rig.run_until("10:01:30")


def test_a_dead_sink_loses_nothing_and_costs_the_other_nothing(rig, hook, other_hook):
    rig.configure(env={"FSC_ALERT_URLS": f"{hook.url}, {other_hook.url}"})
    hook.is_up = False
    fail_then_pass(rig)
    assert (hook.titles, other_hook.titles) == ([], [FAILED, RECOVERED])
    assert hook.tries <= 15
    assert "waiting for a sink" in rig.report().problems[0]

    hook.is_up = True
    rig.restart()
    rig.run_for(seconds=10)
    assert hook.titles == other_hook.titles == [FAILED, RECOVERED]
    assert rig.report().backlog.count == 0


def test_after_an_outage_the_last_word_on_a_schedule_is_the_true_one(rig, hook):
    hook.is_up = False
    rig.schedule("ingest,* * * * *", script=lambda run, _: Outcome() if run == 2 else FAILS)
    rig.run_until("10:02:30")
    hook.is_up = True
    rig.run_for(minutes=1)

    assert hook.titles == [FAILED, RECOVERED, FAILED]


@pytest.mark.parametrize("first", ["10:00", "10:01"], ids=["behind it", "in its digest"])
def test_a_refused_alert_holds_up_no_other(rig, hook, first):
    hook.refuses = "models/bad"
    rig.schedule(f"bad,{first[-1]} * * * *", "ingest,1 * * * *", script=FAILS)
    rig.run_until("10:01:25")

    assert FAILED in hook.titles


@pytest.mark.parametrize(
    ("refuses", "title"),
    [("Division", FAILED), ("ingest", "An alert from fsc-orchestration was refused")],
    ids=["its details", "its title"],
)
def test_a_refused_alert_arrives_in_a_shorter_form(rig, hook, caplog, refuses, title):
    hook.refuses, rig.diagnosis = refuses, Diagnosis(error="Division by zero")
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.run_until("10:02")

    assert hook.titles == [title]
    assert rig.slots()[0].run_url in hook.bodies[0]
    assert "`fsc status`" in hook.bodies[0]
    assert f'refused the alert "{FAILED}"' in caplog.text
    assert rig.report().backlog.count == 0


def test_a_sink_that_was_down_gets_the_whole_alert(rig, hook):
    hook.is_up, rig.diagnosis = False, Diagnosis(error="Division by zero")
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.run_until("10:05")
    hook.is_up = True
    rig.run_for(minutes=1)

    assert ["Division by zero" in body for body in hook.bodies] == [True]


def test_24_routes_at_once_on_postgresql(tmp_path, hook):
    teams = [f"team{n}" for n in range(24)]
    with postgres() as server:
        env = {"FSC_DATABASE_URL": server.url} | {team: f"{hook.url}/{team}?rto=600" for team in teams}
        with WatchedRig(tmp_path, env=env) as rig:
            rig.schedule(*(f"{team},0 * * * *,{team}" for team in teams), columns="owner", script=FAILS)
            rig.configure(alerts=AlertSettings(routes={team: team for team in teams}))
            rig.monitor = Monitor(rig.ledger, rig.config, rig.clock)
            hook.answering.clear()
            rig.run_until("10:00:30")
            while hook.tries < len(teams):
                rig.monitor.run()
            assert rig.ledger.engine.pool.checkedout() == 1

            hook.answering.set()
            while rig.report().backlog.count:
                rig.monitor.run()

    assert sorted(hook.titles) == sorted(f"acme/models/{team} failed" for team in teams)


def test_alerts_that_waited_for_a_mistyped_url_go_to_the_corrected_one(rig, hook):
    rig.configure(env={"FSC_ALERT_URLS": "jsno://127.0.0.1:9/"})
    fail_then_pass(rig)
    rig.configure(env={"FSC_ALERT_URLS": hook.url})
    rig.run_for(seconds=5)

    assert hook.titles == [FAILED, RECOVERED]


def test_taking_a_dead_url_out_empties_the_outbox(rig, hook):
    rig.configure(env={"FSC_ALERT_URLS": f"{hook.url} json://127.0.0.1:9/"})
    fail_then_pass(rig)
    rig.configure(env={"FSC_ALERT_URLS": hook.url})
    rig.run_for(seconds=5)

    assert (hook.titles, rig.report().backlog.count) == ([FAILED, RECOVERED], 0)


def test_a_sink_that_hangs_holds_up_no_tick_and_no_second_scheduler_repeats_it(rig, hook):
    rig.configure(env={"FSC_ALERT_URLS": f"{hook.url}?rto=600"})
    second, rig.monitor = rig.new_monitor(), Monitor(rig.ledger, rig.config, rig.clock)
    hook.answering.clear()
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.run_until("10:00:30")
    hook.asked.wait()
    second.run()
    assert (hook.tries, rig.report().backlog.count) == (1, 1)

    hook.answering.set()
    while rig.report().backlog.count:
        second.run()
    assert hook.titles == [FAILED]


def test_two_schedulers_on_postgresql_tell_each_thing_once(tmp_path, hook):
    with postgres() as server:
        env = {"FSC_ALERT_URLS": hook.url, "FSC_DATABASE_URL": server.url}
        with WatchedRig(tmp_path, env=env) as rig:
            rig.after_tick.append(rig.new_monitor().run)
            fail_then_pass(rig)
            rig.down_until("10:10:05")
            rig.stand_in.revoked.add("ghp_rig")
            rig.run_for(seconds=15)
            rig.stand_in.revoked.clear()
            rig.run_until("10:11:15")

            assert rig.report().healthy

    rejected = "GitHub does not accept our credentials"
    downtime = "The scheduler was down, and missed 8 slots"
    assert hook.titles == [FAILED, RECOVERED, downtime, rejected, f"Resolved: {rejected}"]


@pytest.mark.parametrize(
    ("routes", "goes_to_team"),
    [
        pytest.param({"Growth": "TEAM", "acme/models": "FSC_ALERT_URLS"}, True, id="an owner comes first"),
        pytest.param({"acme/models": "TEAM"}, True, id="by repo"),
        pytest.param({"models": "TEAM"}, True, id="by the repo's short name"),
        pytest.param({"finance": "TEAM"}, False, id="no route fits"),
        pytest.param({"growth": "NOT_SET"}, False, id="its variable is not set"),
    ],
)
def test_routes(rig, hook, other_hook, routes, goes_to_team):
    rig.schedule("ingest,0 * * * *,growth", columns="owner", script=FAILS)
    rig.configure(env={"TEAM": other_hook.url}, alerts=AlertSettings(routes=routes))
    rig.run_until("10:00:30")

    assert (other_hook.titles, hook.titles) == (([FAILED], []) if goes_to_team else ([], [FAILED]))


def test_no_secret_reaches_an_alert_a_log_or_the_ledger(rig, hook, other_hook, caplog):
    caplog.set_level(logging.DEBUG)
    token = "ghp_0123456789abcdef"
    urls = f"{hook.url} json://127.0.0.1:9/{PASSWORD}"
    other_hook.is_up = False
    rig.configure(
        env={"GITHUB_TOKEN": token, "FSC_ALERT_URLS": urls, "FSC_HEARTBEAT_URL": other_hook.http_url}
    )
    rig.diagnosis = Diagnosis(error=f"curl -H {token} {hook.url}")
    fail_then_pass(rig)

    with rig.ledger.read() as db:
        stored = [db.exec_driver_sql(f"SELECT * FROM fsc_{table}").all() for table in ("incidents", "outbox")]
    assert "curl -H *** ***" in hook.bodies[0]
    assert "URL 2 of FSC_ALERT_URLS (json) did not take an alert" in caplog.text
    assert "FSC_HEARTBEAT_URL did not take a ping" in caplog.text
    assert all(stored)
    for secret in (token, PASSWORD):
        assert secret not in f"{hook.received} {caplog.text} {stored}"


@pytest.mark.parametrize(
    "urls",
    ["{a} {b}", "{a},{b}", "{a}, {b},", "\n{a}\r\n{b}\n", '"{a}" "{b}"', "{a};{b} {a}"],
)
def test_urls_are_read_as_people_list_them(tmp_path, urls):
    a, b = "mailto://me:pw@example.invalid?to=a@example.invalid,b@example.invalid", "json://127.0.0.1:9/x"
    config = Config(tmp_path, tmp_path, env={"FSC_ALERT_URLS": urls.format(a=a, b=b)})

    assert [sink.url for sink in all_sinks(config)] == [a, b]


def test_a_message_can_be_sent_without_the_ledger(tmp_path, hook):
    env = {"FSC_ALERT_URLS": f"json://127.0.0.1:9/ {hook.url}", "DB_PASS": "hunter2hunter2"}
    config = Config(tmp_path, tmp_path / "home", env=env)

    assert send_directly(config, Event.OPENED, "fsc-ledger", "The ledger is down", "Tried hunter2hunter2.")
    assert (hook.titles, hook.bodies) == (["The ledger is down"], ["Tried ***."])
    assert not config.home.exists()
    hook.is_up = False
    assert not send_directly(config, Event.RECOVERED, "fsc-ledger", "The ledger is back")


def test_a_test_alert_fails_for_a_dead_url_that_apprise_is_told_to_forgive(tmp_path):
    config = Config(tmp_path, tmp_path, env={"FSC_ALERT_URLS": "json://127.0.0.1:9/?optional=yes"})

    assert send_test_alert(config) == [("URL 1 of FSC_ALERT_URLS (json)", False)]


def test_a_test_alert_names_each_sink_without_its_url(tmp_path, hook):
    env = {"FSC_ALERT_URLS": f"json://127.0.0.1:9/{PASSWORD}", "TEAM": hook.url, "TYPO": PASSWORD}
    config = Config(tmp_path, tmp_path, env=env, alerts=AlertSettings(routes={"a": "TEAM", "b": "TYPO"}))

    assert send_test_alert(config) == [
        ("URL 1 of FSC_ALERT_URLS (json)", False),
        ("URL 1 of TEAM (json)", True),
        ("URL 1 of TYPO", False),
    ]
    assert hook.titles == ["Test alert from fsc-orchestration"]


@pytest.mark.parametrize(
    ("default", "team", "gaps"),
    [
        pytest.param("json", "json", [], id="all is set"),
        pytest.param("", "", ["nobody will be told when", "TEAM is not set"], id="nothing is"),
        pytest.param("json", "", ['the route "a" gets no alerts'], id="a route's variable is missing"),
        pytest.param("", "json", ["nobody will be told of a bad token"], id="only routes"),
        pytest.param("json", "http", ["URL 1 of TEAM (http) is not an Apprise URL"], id="a pasted address"),
    ],
)
def test_gaps_in_the_routing_are_named_without_sending_anything(tmp_path, hook, default, team, gaps):
    urls = {"": "", "json": hook.url, "http": hook.http_url}
    env = {"FSC_ALERT_URLS": urls[default], "TEAM": urls[team]}
    config = Config(tmp_path, tmp_path, env=env, alerts=AlertSettings(routes={"a": "TEAM"}))

    said = list(routing_gaps(config))

    assert all(gap in line for gap, line in zip(gaps, said, strict=True))
    assert PASSWORD not in str(said)
    assert hook.tries == 0


def test_with_no_url_incidents_are_kept_but_nothing_piles_up(rig):
    rig.configure(env={"FSC_ALERT_URLS": ""})
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.run_until("10:00:30")

    assert (len(rig.report().incidents), rig.report().backlog.count) == (1, 0)


@pytest.mark.parametrize(
    ("broken", "pings"),
    [("a workflow", True), ("dispatch", False), ("follow", False), ("the token", False), ("the sink", False)],
)
def test_the_heartbeat_needs_dispatching_following_and_delivery(rig, hook, other_hook, broken, pings):
    rig.schedule("ingest,0 * * * *", script=FAILS)
    rig.configure(env={"FSC_HEARTBEAT_URL": other_hook.http_url})
    rig.run_until("09:59:55")
    assert len(other_hook.received) == 2

    hook.is_up = broken != "the sink"
    if broken == "the token":
        rig.stand_in.revoked.add("ghp_rig")
    if broken == "dispatch":
        rig.stopped.add("dispatch")
    if broken == "follow":
        rig.stopped.add("follow")
        rig.set(
            system_state.save_heartbeat, "follow", Heartbeat(rig.clock() + timedelta(minutes=5), "KeyError")
        )
    rig.run_until("10:02", every=30)
    other_hook.received.clear()
    rig.run_until("10:04", every=30)

    assert bool(other_hook.received) is pings
