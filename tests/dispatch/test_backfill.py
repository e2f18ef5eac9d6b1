from datetime import timedelta
from itertools import pairwise

import pytest

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.model import Reason, State
from fsc_orchestration.runs.manual import cancel_backfills
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Outcome
from tests.health.watched import WatchedRig
from tests.simulation.rig import REPO

INPUTS = {"at": {}, "day": {}}


def hourly(rig, *more, cron="0 * * * *", overlap="allow", script=Outcome(duration=20)):  # noqa: B008
    rig.schedule(
        f"load,{cron},at={{due_at}},{overlap},",
        *more,
        columns="inputs,overlap,after",
        inputs=INPUTS,
        script=script,
    )


def sent(rig):
    return [run.inputs["at"][11:16] for run in rig.runs("load")]


def test_slots_from_before_the_row_run_oldest_first_and_one_at_a_time(rig):
    hourly(rig, cron="30 * * * *")
    rig.backfill("06:30", "09:30")
    rig.run_until("10:03")

    assert sent(rig) == ["06:30", "07:30", "08:30"]
    assert all(a.ended_at <= b.created_at for a, b in pairwise(rig.runs()))
    assert rig.states() == [State.SUCCEEDED] * 3


def test_the_inputs_name_the_slot_in_the_rows_zone(rig):
    rig.schedule(
        "load,0 22 * * *,America/New_York,day={due_date}; at={due_at}",
        columns="timezone,inputs",
        inputs=INPUTS,
    )
    rig.backfill(rig.at("00:00") - timedelta(days=1), "00:00")
    rig.run_for(seconds=10)

    assert [run.inputs for run in rig.runs()] == [{"day": "2027-01-02", "at": "2027-01-03T03:00:00Z"}]


def test_asking_again_runs_only_what_failed(rig):
    hourly(
        rig,
        cron="30 * * * *",
        script=lambda run, attempt: Outcome("failure" if run == 2 else "success", duration=5),
    )
    assert [len(rig.backfill("06:00", "09:00")) for _ in range(2)] == [3, 0]
    rig.run_until("10:01")
    assert [len(rig.backfill("06:00", "09:00")) for _ in range(2)] == [1, 0]
    rig.run_until("10:02")

    assert sent(rig) == ["06:30", "07:30", "08:30", "07:30"]
    assert rig.backfill("06:00", "09:00", latest=True) == []


def test_a_slot_that_is_backfilled_while_the_scheduler_is_down_is_not_caught_up_as_well(rig):
    hourly(rig)
    rig.down_until("11:10")
    rig.backfill("10:00", "12:00", latest=True)
    rig.run_until("11:12")

    assert sent(rig).count("11:00") == 1


def test_an_edited_cron_does_not_make_the_past_look_undone(rig):
    hourly(rig)
    rig.run_until("10:01")
    rig.down_until("10:30")
    hourly(rig, cron="10 * * * *")

    assert [slot.due_at for slot in rig.backfill("09:00", "11:00")] == [rig.at("09:10")]


@pytest.mark.parametrize("overlap", ["allow", "skip", "wait", "replace"])
def test_a_live_slot_goes_before_the_rest_and_neither_is_dropped(rig, overlap):
    hourly(rig, overlap=overlap, script=Outcome(duration=70))
    rig.backfill("07:00", "09:00")
    rig.run_until("10:04")

    assert sent(rig) == ["07:00", "10:00", "08:00"]
    assert rig.states() == [State.SUCCEEDED] * 3


def test_only_a_pause_that_begins_after_it_was_asked_for_holds_it(rig):
    hourly(rig, cron="30 * * * *")
    rig.flip(on=False, by="earlier")
    rig.run_for(seconds=5)
    rig.backfill("07:00", "09:00")
    rig.run_for(seconds=5)
    rig.flip(on=False, until=rig.at("10:01"))
    rig.run_until("10:00:55")
    assert (sent(rig), rig.slots()[-1].reason_code) == (["07:30"], Reason.PAUSED)

    rig.run_until("10:01:10")
    assert sent(rig) == ["07:30", "08:30"]


def test_a_cancel_or_a_refusal_ends_the_rest(rig):
    hourly(rig, cron="30 * * * *")
    rig.backfill("06:00", "09:00")
    assert len(cancel_backfills(rig.ledger, {Key(REPO, "load")}, by="tester")) == 3
    rig.workflow("load").state = "disabled_manually"
    rig.backfill("06:00", "09:00")
    rig.run_for(seconds=20)

    assert len(rig.dispatches()) == 1
    assert [slot.reason_code for slot in rig.slots() if slot.sequence == 2] == [
        Reason.REFUSED,
        *[Reason.BACKFILL_STOPPED] * 2,
    ]


def test_after_rows_run_once_at_the_end(rig):
    hourly(rig, "report,,,,load", cron="30 * * * *")
    rig.backfill("06:00", "09:00")
    rig.run_until("10:02")

    (report,) = rig.runs("report")
    assert report.created_at >= rig.runs("load")[2].ended_at


def test_a_restored_backup_repeats_nothing_and_credits_each_run_to_its_slot(rig):
    hourly(rig)
    rig.backfill("04:00", "09:00")
    rig.run_for(seconds=10)
    restore = rig.back_up()
    rig.run_until("10:01:10")
    restore()
    rig.down_until("10:01:40")
    rig.run_until("10:04")

    assert sorted(sent(rig)) == ["04:00", "05:00", "06:00", "07:00", "08:00", "10:00"]
    by_id = {run.id: run.inputs["at"][11:16] for run in rig.runs()}
    assert [by_id[slot.run_id] for slot in rig.slots()] == [f"{slot.due_at:%H:%M}" for slot in rig.slots()]


def test_health_heeds_only_a_backfill_that_makes_good_the_last_result(tmp_path):
    with WatchedRig(tmp_path) as rig:
        hourly(
            rig, script=lambda run, attempt: Outcome("failure" if run in (1, 4) else "success", duration=5)
        )
        rig.run_until("10:00:30", every=10)
        conditions = []
        for start, end in (("09:00", "10:00"), ("10:00", "11:00"), ("08:00", "09:00")):
            rig.backfill(start, end)
            rig.run_for(seconds=30, every=10)
            conditions.append(rig.condition("load"))

        assert (conditions, len(rig.runs())) == (["failed", "ok", "ok"], 4)


@pytest.mark.parametrize(
    ("minutes", "options", "message"),
    [
        (5_001, {}, "over 5,000 slots"),
        (200_000, {}, "over 100,000 slots"),
        (61, {"history_lasts": timedelta(hours=1)}, "cannot tell which succeeded"),
        (0, {}, "must end after it begins"),
    ],
)
def test_a_range_past_a_limit_is_refused(rig, minutes, options, message):
    hourly(rig, cron="* * * * *")
    with pytest.raises(UserError, match=message):
        rig.backfill(rig.clock() - timedelta(minutes=minutes), rig.clock(), **options)

    assert rig.slots() == []
