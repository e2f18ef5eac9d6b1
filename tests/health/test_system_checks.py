"""One cause is one incident, however many schedules feel it."""

from datetime import timedelta

import pytest

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.dispatch.planner import MOST_ROWS_AT_ONCE
from fsc_orchestration.health.model import Condition
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.system_state import UNREACHABLE, Heartbeat
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.testing.github import Fault, Outcome
from tests.simulation.rig import REPO

REJECTED, OUTAGE = "GitHub does not accept our credentials", "GitHub is not answering"
UNREAD = Problem(file=UNREACHABLE, line=0, what="GitHub answered 404.", fix="It keeps running.", repo=REPO)


def with_its_end(title):
    return [title, f"Resolved: {title}"]


def staggered(count, every):
    return [f"flow_{n},{n % every}-59/{every} * * * *" for n in range(count)]


def test_a_revoked_token_under_200_schedules_with_the_sink_down_and_a_restart(rig, hook):
    rig.schedule(*staggered(200, 4))
    rig.stand_in.revoked.add("ghp_rig")
    hook.is_up = False
    rig.run_until("10:03:30", every=15)
    assert rig.states() == ["refused"] * 200
    assert hook.tries
    assert not hook.received

    rig.down_until("10:03:40")
    rig.tick()
    rig.configure(env={"GITHUB_TOKEN": "ghp_new"})
    rig.run_until("10:05", every=15)
    hook.is_up = True
    rig.run_until("10:07:45", every=15)

    assert hook.titles == with_its_end(REJECTED)
    assert "200 slots did not run" in hook.bodies[1]
    assert rig.report().healthy
    assert not rig.open_incidents()


def test_missing_credentials_are_one_incident(rig, hook):
    rig.schedule(*staggered(6, 3))
    rig.configure(env={"GITHUB_TOKEN": ""})
    rig.run_until("10:04:30", every=15)
    rig.configure(env={"GITHUB_TOKEN": "ghp_new"})
    rig.run_until("10:08", every=15)

    assert hook.titles == with_its_end(REJECTED)
    assert "Set GITHUB_TOKEN" in hook.bodies[0]


def test_a_token_that_cannot_write_is_one_incident(rig, hook):
    rig.schedule(*staggered(6, 3))
    rig.schedule(*staggered(6, 3), repo="acme/other")
    rig.stand_in.read_only.add("ghp_rig")
    rig.run_until("10:04:30", every=15)
    rig.stand_in.read_only.clear()
    rig.run_until("10:08", every=15)

    assert hook.titles == with_its_end("GitHub does not let us start workflows")


@pytest.mark.parametrize(
    ("fault", "target"),
    [
        pytest.param(None, None, id="no connection"),
        pytest.param(Fault.UNAVAILABLE, "any", id="503 for everything"),
        pytest.param(Fault.ERROR_BEFORE, "dispatch", id="500 for dispatches alone"),
    ],
)
def test_an_outage_is_one_incident(rig, hook, fault, target):
    rows = [
        f"{name},*/3 * * * *,{overlap},4m,20m"
        for name, overlap in zip("abcd", ["allow"] * 2 + ["skip", "wait"], strict=True)
    ]
    rig.schedule(
        *rows, "e,6 * * * *,allow,4m,2m", columns="overlap,timeout,max_late", script=Outcome(duration=100)
    )
    rig.run_until("10:00:30", every=30)
    if fault:
        rig.stand_in.inject(fault, times=None, on=target)
    rig.transport.connected = bool(fault)
    rig.run_until("10:25", every=30)
    assert hook.titles == [OUTAGE]

    rig.stand_in.clear_faults()
    rig.transport.connected = True
    rig.run_until("10:55", every=30)
    assert hook.titles == with_its_end(OUTAGE)


def test_one_bad_answer_at_a_quiet_time_is_no_outage(rig, hook):
    rig.schedule("weekly,0 0 * * 0")
    rig.stand_in.inject(Fault.UNAVAILABLE, on="read")
    rig.run_for(minutes=15, every=30)

    assert rig.stand_in.requests[0].status == 503
    assert hook.titles == []


def test_a_slot_lost_to_a_passing_401_is_told_as_its_own(rig, hook):
    rig.schedule("ingest,0 * * * *")
    rig.run_until("09:59:55")
    rig.stand_in.revoked.add("ghp_rig")
    rig.clock.sleep(5)
    while rig.scheduler.dispatcher.step():
        rig.stand_in.revoked.clear()
    rig.scheduler.dispatcher.step()
    rig.scheduler.github.ping(REPO)
    rig.run_until("10:00:30")

    assert hook.titles == ["acme/models/ingest was refused by GitHub"]


def test_a_spent_budget_is_one_incident(rig, hook):
    rig.schedule(*staggered(6, 3))
    rig.stand_in.hourly_limit = 30
    rig.run_until("10:58", every=60)
    rig.stand_in.hourly_limit = 5000
    rig.run_until("11:10", every=60)

    assert hook.titles == with_its_end("GitHub's rate limit is used up")


@pytest.mark.parametrize("health_wakes_first", [False, True])
def test_our_own_downtime_is_one_message(rig, hook, health_wakes_first):
    rows = [f"{row},{'1m' if n % 2 else ''},5m" for n, row in enumerate(staggered(40, 20))]
    rig.schedule(*rows, columns="max_late,timeout", script=Outcome(duration=60))
    rig.run_until("10:00:30", every=30)
    rig.down_until("13:00:10")
    if health_wakes_first:
        assert {verdict.condition for verdict in rig.monitor.run().values()} == {Condition.MISSED}
    rig.run_until("13:04", every=15)

    assert hook.titles == ["The scheduler was down, and missed 358 slots"]
    assert "40 schedules" in hook.bodies[0]


def test_a_dispatch_sensor_that_is_switched_off_is_one_incident_with_its_missed_slots(rig, hook):
    rig.schedule(*staggered(4, 2))
    rig.run_until("10:01", every=30)
    rig.stopped.add("dispatch")
    rig.run_until("10:10", every=30)
    rig.stopped.clear()
    rig.run_until("10:13", every=30)

    assert hook.titles == with_its_end("The dispatch sensor has stopped")
    assert "did not run meanwhile" in hook.bodies[1]


def test_a_failing_sensor_is_told_with_its_error_and_hides_no_run_as_overdue(rig, hook):
    rig.schedule("ingest,0 * * * *,3m", columns="timeout", script=Outcome(duration=60))
    rig.run_until("10:00:30", every=15)
    rig.stopped.add("follow")
    rig.set(system_state.save_heartbeat, "follow", Heartbeat(rig.clock(), "KeyError: 'id'"))
    rig.run_until("10:06", every=30)
    rig.stopped.clear()
    rig.run_until("10:09", every=30)

    assert hook.titles == with_its_end("The follow sensor is failing")
    assert "KeyError: 'id'" in hook.bodies[0]


def test_failures_that_arrive_together_are_one_digest_and_share_their_reminder(rig, hook):
    rig.configure(github=GitHubSettings(dispatches_per_minute=0))
    rig.schedule(*(f"flow_{n},0 10 * * *" for n in range(100)), script=Outcome("failure"))
    rig.run_until("10:00:30")
    rig.run_for(hours=7, every=3600)

    assert hook.titles == ["100 new incidents", "100 incidents are still open"]
    named = hook.bodies[0].count(" failed\n")
    assert f"and {100 - named} more" in hook.bodies[0]
    assert max(map(len, hook.bodies)) < 1900


def test_a_row_that_turns_bad_is_an_incident_until_it_is_mended(rig, hook):
    rig.schedule("ingest,0 * * * *")
    rig.schedule("ingest,0 47 * * *")
    rig.run_for(seconds=15)
    rig.set(system_state.save_csv_problems, {REPO: (UNREAD,)})
    rig.run_for(seconds=15)
    assert [":2:" in body for body in hook.bodies] == [True]

    rig.schedule("ingest,0 * * * *")
    rig.run_for(seconds=15)
    assert hook.titles == with_its_end("The schedules of acme/models have 1 error")


@pytest.mark.parametrize(
    ("connected", "title"), [(False, OUTAGE), (True, "The schedules of 1 repo cannot be read from GitHub")]
)
def test_a_csv_out_of_reach_belongs_to_the_outage_if_there_is_one(rig, hook, connected, title):
    rig.schedule("weekly,0 0 * * 0")
    rig.transport.connected = connected
    rig.set(system_state.save_csv_problems, {REPO: (UNREAD,)})
    rig.run_for(minutes=15, every=30)
    rig.transport.connected = True
    rig.reload()
    rig.run_for(minutes=6, every=30)

    assert hook.titles == with_its_end(title)


@pytest.mark.parametrize(
    ("fact", "bad", "good", "title"),
    [
        (system_state.save_failed_jobs, {"export": "IO Error"}, {}, "The Dagster job export failed"),
        (
            system_state.save_manifest_problems,
            (Problem(file="manifest.json", line=1, what="IO Error", fix="Parse it.", repo=REPO),),
            (),
            "The dbt project of acme/models has 1 error",
        ),
        (
            system_state.save_workflow_problems,
            (Problem(file="rows.csv", line=2, what="IO Error", fix="", repo=REPO),),
            (),
            "The schedules of acme/models have 1 error",
        ),
    ],
)
def test_our_own_jobs_and_manifests_are_watched(rig, hook, fact, bad, good, title):
    rig.set(fact, bad)
    rig.run_for(seconds=15)
    assert not rig.report().healthy
    rig.set(fact, good)
    rig.run_for(seconds=15)

    assert hook.titles == with_its_end(title)
    assert "IO Error" in hook.bodies[0]


@pytest.mark.parametrize(("doubled", "told"), [("a", False), ("abc", True)])
def test_a_rival_scheduler_is_one_incident_but_one_run_on_the_minute_is_not(rig, hook, doubled, told):
    rig.schedule(*(f"{name},0 * * * *" for name in "abc"))
    rig.run_until("10:00:05")
    for name in doubled:
        rig.stand_in.start_run(REPO, f"{name}.yml")
    rig.run_until("10:02", every=15)
    rig.run_until(rig.clock() + timedelta(hours=3), every=600)

    assert hook.titles == with_its_end("Another scheduler is starting the same workflows") * told


def test_downtime_that_is_recorded_in_pieces_is_still_one_message(rig, hook):
    rig.schedule("a,* * * * *", "b,* * * * *")
    rig.tick()
    rig.down_until(rig.clock() + timedelta(minutes=MOST_ROWS_AT_ONCE // 2 + 100, seconds=10))
    for _ in range(2):
        rig.scheduler.dispatcher.step()
        rig.monitor.run()
    rig.run_for(seconds=30)

    assert hook.titles == [f"The scheduler was down, and missed {MOST_ROWS_AT_ONCE + 198:,} slots"]


def test_status_names_all_of_todays_csv_errors_and_no_mended_one(rig, hook):
    rig.schedule("mended,61 * * * *", "good,0 0 * * *")
    rig.run_for(seconds=15)
    rig.schedule("mended,1 * * * *", *(f"bad_{n},0 {30 + n} * * *" for n in range(7)))

    [problem] = rig.report().problems
    assert "have 7 errors" in problem
    assert all(f"0 {30 + n} * * *" in problem for n in range(7))
    assert "61" not in problem.replace(str(rig.folder), "")

    rig.schedule("mended,1 * * * *")
    assert not rig.report().problems


def test_a_csv_error_stays_in_status_while_the_file_cannot_be_fetched(rig):
    rig.schedule("bad,61 * * * *")
    rig.run_for(seconds=15)
    rig.set(system_state.save_csv_problems, {REPO: (UNREAD,)})
    rig.run_for(seconds=15)

    assert ["61 * * * *" in problem for problem in rig.report().problems] == [True]


def test_an_open_incident_keeps_its_text_current_without_a_new_alert(rig, hook):
    rig.schedule("ingest,0 0 * * *")
    rig.set(system_state.save_failed_jobs, {"export": "The warehouse is suspended."})
    rig.run_for(seconds=15)
    rig.set(system_state.save_failed_jobs, {"export": "The key has expired."})
    rig.run_for(seconds=15)

    assert rig.report().problems == ["The Dagster job export failed\nThe key has expired."]
    assert len(hook.titles) == 1
