import math

import pytest

from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.ledger import stored_schedules
from fsc_orchestration.ledger.model import State
from fsc_orchestration.runs.manual import ask_to_cancel, run_and_wait
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Fault, Outcome
from tests.simulation.rig import REPO


def ask(rig):
    with rig.ledger.write() as db:
        return record_manual(
            db, stored_schedules.entry(db, Key(REPO, "ingest")).schedule, by="tester", now=rig.clock()
        )


def see_through(rig, *slots):
    """As a command does, with no scheduler running."""

    def sleep(seconds):
        rig.clock.sleep(seconds)
        assert rig.clock() < rig.at("11:00"), "It never ended."

    github, ids = rig.new_scheduler().github, [slot.id for slot in slots]
    told = run_and_wait(
        rig.ledger, github, rig.config.github, ids, until=lambda s: not s.is_open, sleep=sleep
    )
    return [slot.state for slot in told]


@pytest.mark.parametrize("fault", [Fault.SLOW, Fault.ERROR_BEFORE, Fault.DROP_AFTER, Fault.LIMIT_429])
def test_a_manual_run_goes_once_while_paused_and_with_no_scheduler(rig, fault):
    rig.schedule("ingest,* * * * *", script=Outcome("failure", duration=30))
    rig.flip(on=False)
    rig.stand_in.inject(fault)

    assert see_through(rig, ask(rig))[-2:] == [State.RUNNING, State.FAILED]
    assert len(rig.runs()) == len(rig.slots()) == 1


def test_a_manual_run_does_not_wait_behind_a_slot_that_only_the_scheduler_would_send(rig):
    rig.schedule("ingest,0 * * * *")
    rig.transport.connected = False
    rig.run_until("10:00:10")
    rig.transport.connected = True

    assert see_through(rig, ask(rig))[-1] is State.SUCCEEDED
    assert rig.states() == [State.WAITING, State.SUCCEEDED]


def test_manual_runs_at_a_slots_very_instant_are_slots_of_their_own(rig):
    rig.schedule("ingest,0 * * * *")
    rig.clock.now = rig.at("10:00")
    ask(rig), ask(rig)
    rig.run_until("10:00:30")

    assert rig.states() == [State.SUCCEEDED] * 3


@pytest.mark.parametrize(
    ("fault", "conclusions"),
    [
        pytest.param(Fault.SLOW, ["cancelled"], id="running"),
        pytest.param(Fault.LIMIT_429, [], id="waiting"),
        pytest.param(Fault.DROP_AFTER, ["cancelled"], id="unclear, with a run"),
        pytest.param(Fault.DROP_BEFORE, [], id="unclear, with none"),
    ],
)
def test_cancelling_ends_a_slot_whatever_its_state(rig, fault, conclusions):
    rig.schedule("ingest,0 * * * *,2", columns="retries", script=Outcome(duration=math.inf))
    rig.stand_in.list_lag = 30
    rig.stand_in.inject(fault)
    rig.run_until("10:00:10")

    asked = ask_to_cancel(rig.ledger, [rig.slots()[0].id], by="tester")

    assert see_through(rig, *asked)[-1] is State.CANCELLED
    assert "Cancelled by tester" in rig.slots()[0].reason
    assert [run.conclusion for run in rig.runs()] == conclusions
