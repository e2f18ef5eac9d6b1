"""The short form of benchmarks/simulation.py."""

import pytest
from sqlalchemy import update

from fsc_orchestration.ledger.model import State
from fsc_orchestration.ledger.schema import slots
from tests.simulation.audit import audit
from tests.simulation.storm import Storm, identity


@pytest.mark.parametrize("seed", [0, 9], ids=["runs are named", "an old server"])
def test_no_slot_is_doubled_lost_or_left_without_a_reason(tmp_path, seed):
    storm = Storm(tmp_path, seed, workflows_per_repo=6)
    with storm.rig:
        storm.blow(minutes=70)
        found, faults = audit(storm)

    assert faults == {}
    assert sum(slot.state is State.SUCCEEDED for slot in found) > 150
    assert sum(slot.unclear_replies for slot in found) > 30
    succeeded = [slot for slot in found if slot.state is State.SUCCEEDED]
    assert sum(slot.is_backfill for slot in succeeded) > 3
    assert any(slot.workflow == "joined" for slot in succeeded)
    assert any(slot.released_at and not slot.is_backfill for slot in found)
    assert {
        "dispatch: before a commit",
        "dispatch: after a commit",
        "before a request: dispatches",
        "after a request: dispatches",
        "follow: before a commit",
        "follow: after a commit",
    } <= storm.crashes.keys()


def test_the_audit_sees_a_doubled_a_lost_and_an_unexplained_slot(tmp_path):
    storm = Storm(tmp_path, 0, workflows_per_repo=4)
    with storm.rig as rig:
        storm.blow(minutes=4)
        doubled, lost, unexplained, *_ = (
            slot for slot in rig.slots() if slot.workflow == "job0" and slot.run_id
        )
        storm.made[identity(doubled)] *= 2
        del storm.made[identity(lost)]
        with rig.ledger.write() as db:
            db.execute(update(slots).filter_by(id=unexplained.id).values(state=State.FAILED, reason=""))

        storm.red.clear()
        assert {"doubled", "lost", "without a reason", "silent"} <= audit(storm)[1].keys()
