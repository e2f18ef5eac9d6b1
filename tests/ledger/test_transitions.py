import re
from pathlib import Path

import pytest

from fsc_orchestration.ledger import slots, transitions
from fsc_orchestration.ledger.model import Diagnosis, Reason, State
from fsc_orchestration.testing.github import Outcome

PAGE = (Path(__file__).parents[2] / "docs/slots.md").read_text()


def test_the_diagram_in_the_docs_is_the_table_of_moves():
    drawn = {
        (start, end)
        for starts, ends in re.findall(r"^ +([\w &]+?) --> ([\w &]+)$", PAGE, re.MULTILINE)
        for start in starts.split(" & ")
        for end in ends.split(" & ")
    }

    assert drawn == {(start, end) for start, ends in transitions.MOVES.items() for end in ends}


def test_the_docs_explain_every_reason_code():
    assert [code for code in Reason if f"`{code}`" not in PAGE] == []


def test_a_move_that_is_not_in_the_table_is_refused(rig):
    rig.schedule("ingest,0 * * * *")
    rig.run_until("10:01")

    with pytest.raises(ValueError, match="from succeeded to sending"), rig.ledger.write() as db:
        transitions.claim(db, rig.slots()[0], rig.clock())


def test_a_retry_keeps_the_record_of_its_first_attempt(rig):
    def fails_once(run, attempt):
        return Outcome("failure" if attempt == 1 else "success", duration=20)

    rig.schedule("ingest,0 * * * *,1", columns="retries", script=fails_once)
    rig.run_until("10:00:40")
    with rig.ledger.write() as db:
        transitions.add_diagnosis(db, rig.slots()[0], Diagnosis(error="Division by zero"), rig.clock())
    rig.run_until("10:03")

    [slot] = rig.slots()
    with rig.ledger.read() as db:
        events = slots.events(db, [slot.id])[slot.id]
    first = [event for event in events if event.attempt == 1]
    assert (slot.state, slot.attempt, slot.diagnosis) == (State.SUCCEEDED, 2, None)
    assert [event.state for event in first] == ["sending", "queued", "running", "retrying", "retrying"]
    assert (first[-1].conclusion, first[-1].diagnosis.error) == ("failure", "Division by zero")
    assert first[-1].ended_at < slot.started_at


def test_pruning_a_slot_takes_its_events(rig):
    rig.schedule("ingest,* * * * *")
    rig.run_until("10:01:30")
    ids = [slot.id for slot in rig.slots()]

    with rig.ledger.write() as db:
        slots.prune(db, rig.at("10:00:30"), limit=10)
        assert list(slots.events(db, ids)) == ids[1:]
