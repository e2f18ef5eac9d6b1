import pytest

from fsc_orchestration.ledger.model import State
from fsc_orchestration.ledger.wording import ALREADY_RAN, full_reason
from fsc_orchestration.testing.github import Fault, Outcome

OK = State.SUCCEEDED


@pytest.mark.parametrize("backed_up_at", ["09:59:30", "10:00:00", "10:00:30"])
@pytest.mark.parametrize("back_at", ["10:02:10", "15:00"])
def test_a_restored_ledger_runs_neither_a_slot_nor_its_after_row_again(rig, backed_up_at, back_at):
    rig.schedule("daily,0 10 * * *,", "next,,daily", columns="after", script=Outcome(duration=45))
    rig.run_until(backed_up_at)
    restore = rig.back_up()
    rig.run_until("10:02")
    restore()
    rig.down_until(back_at)
    rig.run_for(minutes=2)

    assert rig.states() == [OK, OK]
    assert [slot.run_id for slot in rig.slots()] == [run.id for run in rig.runs()]
    was_lost = [backed_up_at < "10:00:00", True]
    assert [ALREADY_RAN in full_reason(slot) for slot in rig.slots()] == was_lost


def test_a_slot_that_was_waiting_in_the_backup_is_not_sent_again(rig):
    rig.schedule("daily,0 10 * * *")
    rig.transport.connected = False
    rig.run_until("10:00:30")
    restore, rig.transport.connected = rig.back_up(), True
    rig.run_until("10:02")
    restore()
    rig.restart()
    rig.run_until("10:04")

    assert (rig.states(), len(rig.runs())) == ([OK], 1)


def test_a_slot_that_was_being_sent_in_the_backup_claims_only_one_run(rig):
    rig.schedule("often,* * * * *")
    rig.clock.now = rig.at("10:00")
    rig.scheduler.dispatcher.step()
    restore = rig.back_up()
    rig.run_until("10:01:10")
    restore()
    rig.down_until("10:01:20")
    rig.run_until("10:01:55")

    assert (rig.states(), len(rig.runs())) == ([OK, OK], 2)


def test_a_catch_up_waits_while_github_cannot_be_searched(rig):
    rig.schedule("daily,0 10 * * *")
    rig.down_until("10:30")
    rig.stand_in.inject(Fault.UNAVAILABLE, times=None, on="read")
    rig.run_until("10:33")
    assert rig.runs() == []

    rig.stand_in.clear_faults()
    rig.run_until("10:35")
    assert rig.states() == [OK]


def test_somebody_elses_run_does_not_stand_in_for_a_missed_slot(rig):
    rig.schedule("daily,0 10 * * *")
    rig.down_until("10:30")
    theirs = rig.stand_in.start_run("acme/models", "daily.yml")
    rig.run_until("10:31")

    assert rig.slots()[0].run_id > theirs


def test_an_hourly_run_does_not_stand_in_for_the_weekly_row(rig):
    rig.schedule("load,30 * * * *,", "load,0 10 * * 1,full=true", columns="inputs", inputs={"full": {}})
    restore = rig.back_up()
    rig.flip(on=False, until=rig.at("10:10"))
    rig.run_until("10:31", every=30)
    restore()
    rig.restart()
    rig.run_until("10:33")

    assert [run.inputs for run in rig.runs()] == [{}, {"full": "true"}]
