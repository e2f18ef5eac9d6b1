from datetime import timedelta, timezone

import pytest
from sqlalchemy.exc import IntegrityError

from fsc_orchestration.ledger import pauses, slots, transitions
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import Diagnosis, Request, Slot, State
from fsc_orchestration.schedules.model import Key
from tests.simulation.rig import REPO, START


def minute(number):
    return START + timedelta(minutes=number)


def add(rig, *specs):
    with rig.ledger.write() as db:
        slots.add(
            db, [Slot(repo=REPO, workflow=name, due_at=minute(n), state=state) for name, n, state in specs]
        )
    return rig.slots()


def test_a_slot_comes_back_as_it_was_stored(rig):
    values = {
        "due_at": START.astimezone(timezone(timedelta(hours=-5))) + timedelta(microseconds=1),
        "workflow": 'it\'s 100% "é"; --',
        "request": Request(file="a.yml", inputs={"select": "tag:a, b\n"}),
        "run_id": 2**40,
        "diagnosis": Diagnosis(error="nul \0 and 🙂", failed=("a", "b")),
    }
    with rig.ledger.write() as db:
        slots.add(db, [Slot(repo=REPO, **values)])

    assert rig.slots() == [Slot(id=1, revision=1, repo=REPO, **values)]


def test_text_that_a_database_cannot_hold_is_mended_and_stops_nothing(rig):
    rig.flip(on=False, note="nul \0, stray byte \udce9, café")

    with rig.ledger.read() as db:
        assert pauses.read(db).position(Key(REPO, "a"), START).note == "nul ?, stray byte ?, café"


def test_the_database_refuses_a_second_row_for_a_slot(rig):
    add(rig, ("a", 1, State.WAITING))

    with pytest.raises(IntegrityError):
        add(rig, ("b", 1, State.WAITING), ("a", 1, State.WAITING))
    assert len(rig.slots()) == 1


def test_of_two_changes_from_one_reading_only_the_first_wins(rig):
    [slot] = add(rig, ("a", 1, State.WAITING))

    with rig.ledger.write() as db:
        assert transitions.claim(db, slot, START)
        assert transitions.close(db, slot, State.PAUSED, None, "", START) is None
    assert rig.states() == [State.SENDING]


def test_a_reader_keeps_its_place_with_one_revision(rig):
    first, second = add(rig, ("a", 1, State.WAITING), ("a", 2, State.WAITING))

    with rig.ledger.write() as db:
        changed = transitions.claim(db, first, START)
        assert slots.changed_since(db, second.revision, 10) == [changed]
        assert slots.changed_since(db, changed.revision, 10) == []


def test_history_is_newest_first_within_its_bounds(rig):
    add(rig, *((name, n, State.SUCCEEDED) for n, name in enumerate("abcabcabc")))

    with rig.ledger.read() as db:
        found = slots.history(db, [Key(REPO, "a"), Key(REPO, "b")], start=minute(1), end=minute(7), limit=3)
        assert [slot.due_at for slot in found] == [minute(6), minute(4), minute(3)]
        assert slots.recorded_keys(db) == [Key(REPO, name) for name in "abc"]


def test_the_newest_slot_in_a_state_is_sought_only_as_far_back_as_asked(rig):
    failed, _ = add(rig, ("a", 1, State.FAILED), ("a", 2, State.PAUSED))

    with rig.ledger.read() as db:
        assert slots.newest_in(db, failed.key, [State.FAILED], since=minute(1)) == [failed]
        assert slots.newest_in(db, failed.key, [State.FAILED], since=minute(2)) == []


def test_pruning_keeps_open_slots_and_the_last_revision(rig):
    add(
        rig,
        ("a", 1, State.SUCCEEDED),
        ("a", 2, State.RUNNING),
        ("a", 3, State.FAILED),
        ("a", 4, State.PAUSED),
    )

    with rig.ledger.write() as db:
        assert slots.prune(db, minute(10), limit=100) == 2
    assert rig.states() == [State.RUNNING, State.PAUSED]


def test_a_job_has_one_turn_at_a_time(rig):
    other = open_ledger(rig.config)
    with rig.ledger.turn("mirror") as first, other.turn("mirror") as second, other.turn("health") as third:
        assert (first, second, third) == (True, False, True)
    with other.turn("mirror") as later:
        assert later
    other.close()
