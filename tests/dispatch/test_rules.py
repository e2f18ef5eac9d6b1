from datetime import timedelta

import pytest

from fsc_orchestration.config import Overlap, Policy
from fsc_orchestration.dispatch.rules import Situation, decide
from fsc_orchestration.ledger.model import Cause, Request, Slot, State
from fsc_orchestration.ledger.pauses import Switch
from tests.simulation.rig import REPO, START

ALLOW, SKIP, WAIT, REPLACE = Overlap
SEND, HOLD = State.SENDING, State.WAITING
NATIVE = {"request": Request(dbt="run")}
PAUSE = Switch(scope="*", is_on=False, made_by="tester", made_at=START)


def at(seconds):
    return START + timedelta(seconds=seconds)


def slot(due=0, **values):
    return Slot(repo=REPO, workflow="ingest", due_at=at(due), **values)


def running(since=-60, **values):
    return slot(since, **{"state": State.RUNNING, "sent_at": at(since), **values})


def decision(late, overlap=ALLOW, *, max_late=600, own=None, **facts):
    policy = Policy(overlap=overlap, max_late=timedelta(seconds=max_late))
    situation = Situation(policy=policy, timeout_of=lambda _: timedelta(hours=1), **facts)
    return decide(slot(**own or {}), situation, at(late))


@pytest.mark.parametrize(
    ("late", "facts", "expected"),
    [
        pytest.param(600, {}, SEND, id="on the deadline"),
        pytest.param(601, {}, State.TOO_LATE, id="just past it"),
        pytest.param(30, {"max_late": 0}, SEND, id="zero still allows a punctual slot"),
        pytest.param(31, {"max_late": 0}, State.TOO_LATE, id="but no later"),
        pytest.param(601, {"pause": PAUSE}, State.PAUSED, id="a pause is not a miss"),
        pytest.param(0, {"is_scheduled": False}, State.CANCELLED, id="its row is gone"),
        pytest.param(0, {"is_scheduled": False, "own": {"cause": Cause.MANUAL}}, SEND, id="asked for anyway"),
        pytest.param(0, {"own": {"cancelled_by": "tester"}}, State.CANCELLED, id="cancelled while unclear"),
        pytest.param(0, {"own": {"is_replaced": True}}, State.SUPERSEDED, id="replaced while unclear"),
        pytest.param(300, {"newer": slot(60)}, SEND, id="held up, it keeps its turn"),
        pytest.param(301, {"newer": slot(60)}, State.SUPERSEDED, id="then yields to a newer slot"),
        pytest.param(4, {"own": {"resend_at": at(5)}}, HOLD, id="backing off"),
        pytest.param(5, {"own": {"resend_at": at(5)}}, SEND, id="backed off"),
        pytest.param(0, {"going": [running(-9, state=State.UNCLEAR)]}, HOLD, id="too near an unclear one"),
        pytest.param(0, {"going": [running(-10, state=State.UNCLEAR)]}, SEND, id="far enough to tell apart"),
    ],
)
def test_whether_a_waiting_slot_is_sent(late, facts, expected):
    found = decision(late, **facts)

    assert found.state is expected
    assert found.reason or expected in {SEND, HOLD}


@pytest.mark.parametrize(
    ("overlap", "late", "facts", "expected"),
    [
        pytest.param(ALLOW, 0, {"going": [running()]}, SEND, id="allow"),
        pytest.param(SKIP, 0, {}, SEND, id="skip, with nothing going"),
        pytest.param(SKIP, 5, {"going": [running()], "looked_at": at(0)}, State.OVERLAPPED, id="skip"),
        pytest.param(SKIP, 500, {"going": [running()], "looked_at": at(-1)}, HOLD, id="skip, on old news"),
        pytest.param(
            SKIP, 5, {"going": [running(state=State.UNCLEAR)], "looked_at": at(0)}, HOLD, id="skip, in doubt"
        ),
        pytest.param(SKIP, 5, {"previous_end": at(1)}, State.OVERLAPPED, id="skip, ended just after"),
        pytest.param(SKIP, 5, {"previous_end": at(0)}, SEND, id="skip, ended just in time"),
        pytest.param(
            SKIP, 15, {"going": [running(**NATIVE)], "own": NATIVE}, State.OVERLAPPED, id="skip, native"
        ),
        pytest.param(WAIT, 0, {"going": [running(-3600)]}, HOLD, id="wait, up to the timeout"),
        pytest.param(WAIT, 1, {"going": [running(-3600)]}, SEND, id="wait, past the timeout"),
        pytest.param(
            WAIT, 61, {"going": [running(unseen_since=at(-60))]}, SEND, id="wait, for a deleted run"
        ),
        pytest.param(WAIT, 60, {"going": [running()], "newer": slot(60)}, State.SUPERSEDED, id="wait, newer"),
        pytest.param(REPLACE, 301, {"going": [running(is_replaced=True)]}, HOLD, id="cancel not yet sent"),
        pytest.param(
            REPLACE,
            301,
            {"going": [running(is_replaced=True, cancel_again_at=at(9))]},
            SEND,
            id="cancel unheeded",
        ),
    ],
)
def test_overlap(overlap, late, facts, expected):
    assert decision(late, overlap, **facts).state is expected


def test_replace_cancels_even_a_run_past_its_timeout():
    hung = running(-7200)

    assert decision(0, REPLACE, going=[hung]).cancel == [hung]
