"""What one schedule's troubles look like from the webhook."""

import math
from datetime import timedelta

import pytest
from msgspec.structs import replace

from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.health.model import Condition
from fsc_orchestration.ledger import stored_schedules, transitions
from fsc_orchestration.ledger.model import Diagnosis, State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Fault, Outcome
from tests.simulation.rig import REPO

FAILS, PASSES = Outcome("failure"), Outcome()
FAILED, RECOVERED = "acme/models/ingest failed", "acme/models/ingest has recovered"
FLAPPING = "acme/models/ingest is flapping"


def in_turn(*outcomes):
    return lambda run, attempt: outcomes[min(run, len(outcomes)) - 1]


def test_a_failure_is_told_once_with_its_cause_and_then_its_recovery(rig, hook):
    rig.diagnosis = Diagnosis(
        job="build", step="Run dbt", error="Division by zero", failed=("silver__blocks",)
    )
    rig.schedule("ingest,* * * * *", script=in_turn(PASSES, FAILS, FAILS, PASSES))
    rig.run_until("10:01:30")

    assert hook.titles == [FAILED]
    link = rig.slots("ingest")[1].run_url
    for part in (
        link,
        "build",
        "Run dbt",
        "Division by zero",
        "silver__blocks",
        "success: 2027-01-04 10:00:02",
    ):
        assert part in hook.bodies[0]

    rig.run_until("10:05")
    assert hook.titles == [FAILED, RECOVERED]
    assert [message["type"] for message in hook.received] == ["failure", "success"]
    assert rig.condition("ingest") is Condition.OK


@pytest.mark.parametrize("duration", [1, 6, 11, 16])
def test_a_failure_whose_log_never_comes_is_still_told_within_30_seconds(rig, hook, duration):
    rig.diagnosis = None
    rig.schedule("ingest,0 * * * *", script=Outcome("failure", duration=duration))

    rig.run_until(rig.at("10:00") + timedelta(seconds=duration + 25))

    assert hook.titles == [FAILED]


def test_an_alert_waits_a_moment_for_its_diagnosis(rig, hook):
    rig.diagnosis = None
    rig.schedule("ingest,0 * * * *", script=FAILS)
    while not rig.open_incidents():
        rig.run_for(seconds=5)
    rig.run_for(seconds=5)
    rig.diagnosis = Diagnosis(error="Division by zero")
    rig.run_for(seconds=5)

    assert ["Division by zero" in body for body in hook.bodies] == [True]


@pytest.mark.parametrize(
    ("settings", "condition", "words"),
    [
        pytest.param({"script": Outcome("timed_out")}, Condition.FAILED, "timed out", id="timed out"),
        pytest.param({"script": Outcome("startup_failure")}, Condition.FAILED, "not start", id="unstartable"),
        pytest.param({"script": Outcome("cancelled")}, Condition.CANCELLED, "cancelled", id="cancelled"),
        pytest.param({"dispatchable": False}, Condition.REFUSED, "Add workflow_dispatch", id="refused"),
        pytest.param({"state": "disabled_manually"}, Condition.DISABLED_ON_GITHUB, "Enable", id="disabled"),
        pytest.param({"script": Outcome(queued=math.inf)}, Condition.STUCK, "queued since", id="stuck"),
        pytest.param({"script": Outcome(duration=math.inf)}, Condition.OVERDUE, "is 10m", id="overdue"),
    ],
)
def test_each_trouble_is_one_alert(rig, hook, settings, condition, words):
    rig.schedule("ingest,0 * * * *,10m", columns="timeout", **settings)
    rig.run_until("10:14", every=60)

    assert rig.condition("ingest") is condition
    assert [words in body for body in hook.bodies] == [True]


def test_a_timeout_is_learnt_from_history_and_the_failure_that_follows_is_told_too(rig, hook):
    rig.schedule(
        "ingest,0-3 10 * * *", script=in_turn(PASSES, PASSES, PASSES, Outcome("failure", duration=2400))
    )
    rig.run_until("10:33", every=60)
    assert rig.condition("ingest") is Condition.OK

    rig.run_until("10:45", every=60)
    assert hook.titles == ["acme/models/ingest is past its timeout", FAILED]


def test_a_weekly_failure_stays_unhealthy_and_is_recalled_every_six_hours(rig, hook):
    rig.schedule("ingest,0 10 * * 1", "weekly,0 10 * * 1")
    rig.workflow("ingest").script = FAILS
    rig.run_until("10:01")
    rig.run_for(hours=25, every=3600)

    assert [title.startswith("Still open") for title in hook.titles] == [False, True, True, True, True]
    assert (rig.condition("ingest"), rig.condition("weekly")) == (Condition.FAILED, Condition.OK)


def test_alert_after_counts_failures_in_a_row(rig, hook):
    rig.schedule("ingest,* * * * *,3", columns="alert_after", script=in_turn(FAILS, FAILS, PASSES, FAILS))
    rig.run_until("10:04:50", every=10)
    assert (rig.condition("ingest"), hook.titles) == (Condition.FAILED, [])

    rig.run_until("10:05:30", every=10)
    assert ["3 in a row" in body for body in hook.bodies] == [True]


def test_a_failure_that_a_retry_mends_is_not_told(rig, hook):
    rig.schedule(
        "ingest,0 * * * *,1", columns="retries", script=lambda run, attempt: [FAILS, PASSES][attempt - 1]
    )
    rig.run_until("10:02")

    assert (rig.slots("ingest")[0].attempt, rig.condition("ingest"), hook.titles) == (2, Condition.OK, [])


@pytest.mark.parametrize(("conclusion", "titles"), [("success", [FAILED, RECOVERED]), ("failure", [FAILED])])
def test_a_rerun_on_github_is_a_recovery_only_once_it_succeeds(rig, hook, conclusion, titles):
    attempts = [FAILS, Outcome(conclusion, duration=180)]
    rig.schedule("ingest,0 * * * *", script=lambda run, attempt: attempts[attempt - 1])
    rig.run_until("10:00:30")
    rig.stand_in.rerun(rig.runs("ingest")[0].id)
    rig.run_until("10:03", every=30)
    assert (rig.slots("ingest")[0].is_open, hook.titles) == (True, [FAILED])

    rig.run_until("10:05", every=30)
    assert hook.titles == titles


def test_a_long_run_that_fails_after_newer_ones_succeeded_is_told(rig, hook):
    rig.schedule("ingest,0-14 10 * * *", script=in_turn(Outcome("failure", duration=1000), PASSES))
    rig.run_until("10:19", every=30)

    assert hook.titles == [FAILED]


def test_runs_that_we_or_a_newer_run_cancelled_are_no_trouble(rig, hook):
    rig.schedule('ingest,"0,1 * * * *"', script=Outcome(duration=90), concurrency="cancel")
    rig.schedule('ingest,"0,1 * * * *"', "ours,0 * * * *", script=Outcome(duration=math.inf))
    rig.run_until("10:00:10")
    with rig.ledger.write() as db:
        transitions.request_cancel(db, rig.slots("ours")[-1], "tester", rig.clock())
    rig.run_until("10:03", every=10)

    assert (rig.states("ingest"), rig.states("ours")) == (["superseded", "succeeded"], ["cancelled"])
    assert (rig.report().healthy, hook.titles) == (True, [])


@pytest.mark.parametrize(
    ("script", "alerts"),
    [
        pytest.param(Outcome("skipped"), 1, id="GitHub skips every job"),
        pytest.param(Outcome(duration=270), 0, id="four slots a run are overlapped"),
        pytest.param(Outcome(duration=330), 1, id="five are, and it does not flap"),
    ],
)
def test_a_schedule_that_is_skipped_again_and_again(rig, hook, script, alerts):
    rig.schedule("ingest,* * * * *,skip", columns="overlap", script=script)
    rig.run_until("10:20", every=20)

    assert hook.titles == ["acme/models/ingest keeps being skipped"] * alerts


def test_one_workflow_that_github_keeps_answering_500_for_is_its_own_incident(rig, hook):
    rig.schedule("ingest,*/2 * * * *")
    rig.stand_in.inject(Fault.ERROR_BEFORE, times=None)
    rig.run_until("10:20", every=30)

    assert hook.titles == ["acme/models/ingest cannot be dispatched"]


def test_paused_disabled_and_new_schedules_are_healthy(rig, hook):
    rig.schedule(
        "paused,* * * * *,", "disabled,* * * * *,false", "new,0 0 1 1 *,", columns="enabled", script=FAILS
    )
    rig.flip("*/paused", on=False)
    rig.run_until("10:20", every=60)

    assert [rig.condition(name) for name in ("paused", "disabled", "new")] == ["paused", "disabled", "new"]
    assert (rig.report().healthy, hook.titles) == (True, [])


@pytest.mark.parametrize("cron", ["0 * * * *", "*/2 * * * *"])
@pytest.mark.parametrize(("scope", "again"), [(f"{REPO}/ingest", []), (f"{REPO}/*", [FAILED])])
def test_a_pause_closes_an_incident_and_mends_nothing(rig, hook, cron, scope, again):
    rig.schedule(f"ingest,{cron}", script=FAILS)
    rig.run_until("10:01", every=15)
    rig.flip(scope, on=False, note="mending it")
    rig.run_until("10:03", every=30)
    rig.flip(scope, on=True)
    rig.run_until("10:03:45")

    assert hook.titles == [FAILED, f"Closed: {FAILED}", *again]
    assert "mending it" in hook.bodies[1]
    assert rig.condition("ingest") is Condition.FAILED


def test_a_pause_with_no_end_gets_one_reminder_after_a_day(rig, hook):
    rig.schedule("a_one,0 0 * * *", "a_two,0 0 * * *", "timed,0 0 * * *")
    rig.flip("*/a_*", on=False, note="migration")
    rig.flip("*/timed", on=False, until=rig.clock() + timedelta(days=9))
    rig.run_for(hours=23, every=7200)
    assert hook.titles == []

    rig.run_for(days=2, every=7200)
    assert rig.report().healthy
    rig.flip(on=True)
    rig.run_for(seconds=15)
    assert hook.titles == ["2 schedules are still paused"]
    assert "migration" in hook.bodies[0]


def test_a_muted_repo_is_spared_only_the_failures_that_it_reports_itself(rig, hook):
    rig.schedule("ingest,0 * * * *", "broken,0 * * * *", script=FAILS)
    rig.workflow("broken").script = Outcome("startup_failure")
    rig.configure(repos=(replace(rig.config.repos[0], mute_failures=True),))
    rig.run_until("10:01")

    assert (rig.condition("ingest"), hook.titles) == (Condition.FAILED, ["acme/models/broken failed"])


def test_removing_a_failing_row_closes_its_incident(rig, hook):
    rig.schedule("ingest,0 * * * *", "other,5 * * * *", script=FAILS)
    rig.run_until("10:00:30")
    rig.schedule("other,5 * * * *")
    rig.run_until("10:00:40")

    assert hook.titles == [FAILED, f"Closed: {FAILED}"]
    assert [key.workflow for key in rig.verdicts] == ["other"]


def test_a_muted_failure_does_not_hide_a_run_that_hangs(rig, hook):
    rig.schedule(
        'ingest,"0,1 * * * *",3m', columns="timeout", script=in_turn(FAILS, Outcome(duration=math.inf))
    )
    rig.configure(repos=(replace(rig.config.repos[0], mute_failures=True),))
    rig.run_until("10:06", every=30)

    assert hook.titles == ["acme/models/ingest is past its timeout"]


def by_letters(pattern):
    """Each x is a failed run and each + a good one. The last goes on for ever."""
    return in_turn(*(FAILS if letter == "x" else PASSES for letter in pattern))


@pytest.mark.parametrize(
    ("pattern", "alert_after", "titles"),
    [
        pytest.param("x+" * 12, 1, [FAILED, RECOVERED] * 2 + [FLAPPING, RECOVERED], id="every other run"),
        pytest.param("x+" * 12, 2, [FLAPPING, RECOVERED], id="never twice in a row"),
        pytest.param("xxx+++" * 4, 4, [FLAPPING, RECOVERED], id="as slowly as can be"),
        pytest.param("x++++" * 4, 2, [], id="four good runs between"),
        pytest.param("x+x+", 2, [], id="only twice"),
        pytest.param("x+x+x+xxxx+", 2, [FLAPPING, FAILED, RECOVERED], id="and then for good"),
    ],
)
def test_a_workflow_that_fails_on_and_off_is_one_incident(rig, hook, pattern, alert_after, titles):
    rig.schedule(f"ingest,* * * * *,{alert_after}", columns="alert_after", script=by_letters(pattern))
    rig.run_for(minutes=len(pattern) + 5, every=15)

    assert (hook.titles, rig.condition("ingest")) == (titles, Condition.OK)


def test_a_flapping_workflow_is_unhealthy_until_four_runs_in_a_row_succeed(rig, hook):
    rig.schedule("ingest,* * * * *,2", columns="alert_after", script=by_letters("x+x+x+"))
    rig.run_until("10:07:45", every=15)
    assert rig.condition("ingest") == "flapping"
    assert "3 of the last 5 runs" in hook.bodies[0]
    assert rig.slots()[4].run_url in hook.bodies[0]

    rig.run_until("10:08:45", every=15)
    assert rig.condition("ingest") is Condition.OK


def test_a_workflow_that_loses_half_its_runs_to_its_concurrency_group_is_unhealthy_once(rig, hook):
    rig.schedule("ingest,* * * * *", script=Outcome(duration=130), concurrency="queue")
    rig.run_until("10:40", every=10)
    assert rig.condition("ingest") is Condition.SKIPPED
    assert "concurrency group cancelled" in hook.bodies[0]

    rig.workflow("ingest").script = Outcome(duration=10)
    rig.run_until("10:55", every=10)
    assert (rig.condition("ingest"), len(hook.titles)) == (Condition.OK, 2)


def test_a_mistyped_ref_by_hand_is_no_incident(rig, hook):
    rig.schedule("ingest,0 * * * *")
    rig.run_until("10:01")
    with rig.ledger.write() as db:
        schedule = stored_schedules.entry(db, Key(REPO, "ingest")).schedule
        record_manual(db, schedule, by="me", now=rig.clock(), row=replace(schedule.triggers[0], ref="typo"))
    rig.run_until("10:02")

    assert (rig.states()[-1], rig.condition("ingest"), hook.titles) == (State.REFUSED, Condition.OK, [])


def test_a_half_met_join_says_what_it_waits_for(rig):
    rig.schedule("a,0 * * * *,", "b,30 * * * *,", "both,,a & b", columns="after")
    rig.run_until("10:01")

    assert rig.verdicts[Key(REPO, "both")].detail == f"Waiting for a success of {REPO}/b."


@pytest.mark.parametrize(("ref", "followers"), [(None, 1), ("hotfix", 0)])
def test_a_trial_on_another_branch_starts_no_after_row(rig, ref, followers):
    rig.schedule("up,0 0 * * *,", "down,,up", columns="after")
    rig.stand_in.repos_by_name[REPO].refs.add("hotfix")
    with rig.ledger.write() as db:
        schedule = stored_schedules.entry(db, Key(REPO, "up")).schedule
        record_manual(db, schedule, by="me", now=rig.clock(), row=replace(schedule.triggers[0], ref=ref))
    rig.run_for(minutes=1)

    assert (rig.states("up"), len(rig.runs("down"))) == ([State.SUCCEEDED], followers)
