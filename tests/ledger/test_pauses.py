from datetime import timedelta

import pytest

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import pauses
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.schedules.model import Key
from tests.simulation.rig import START

KEYS = {"a": Key("acme/one", "a"), "b": Key("acme/one", "b"), "c": Key("acme/two", "a")}
A, ONE, EVERY_A, ALL = "acme/one/a", "acme/one/*", "*/*/a", "*/*/*"
ON = ("variable", True)


def pause(scope, by="first", minutes=None):
    return "pause", scope, by, minutes and START + timedelta(minutes=minutes)


def resume(scope, **options):
    return "resume", scope, options


def on_after_an_hour(db, steps):
    for step in steps:
        match step:
            case "variable", value:
                pauses.record_start_variable(db, value, START)
            case "pause", scope, by, until:
                pauses.pause(db, scope, by=by, now=START, until=until)
            case "resume", scope, options:
                keys = [key for key in KEYS.values() if pauses.covers(scope, str(key))]
                pauses.resume(db, scope, keys, by="first", now=START, **options)
    known = pauses.read(db)
    return "".join(n for n, key in KEYS.items() if known.position(key, START + timedelta(hours=1)).is_on)


@pytest.fixture
def db(tmp_path):
    with Ledger(tmp_path / "ledger.db").write() as db:
        yield db


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        pytest.param([], "", id="off until started"),
        pytest.param([ON], "abc", id="started by the variable"),
        pytest.param([pause(A), ON], "bc", id="a pause outranks the variable"),
        pytest.param([resume(A), ON, ("variable", False)], "a", id="and so does a start"),
        pytest.param([ON, pause(A), resume(A), ("variable", False)], "", id="but not a mere resume"),
        pytest.param([ON, pause(A), pause(ONE), resume(ONE)], "bc", id="a narrower pause stays"),
        pytest.param([ON, pause(A), pause(ONE), resume(ONE, narrower_too=True)], "abc", id="unless all end"),
        pytest.param([resume(ONE), pause(ALL), resume(ALL)], "ab", id="a resume starts nothing new"),
        pytest.param([resume(ONE), resume(ALL)], "abc", id="the cut-over"),
        pytest.param([pause(A), resume(ALL)], "bc", id="a cut-over leaves a narrower pause"),
        pytest.param([ON, pause(ALL), resume(A)], "a", id="exempt from a wider pause"),
        pytest.param([ON, pause(ALL), pause(A), resume(A)], "a", id="ended and exempt at once"),
        pytest.param([ON, pause(ALL), resume(A), pause(ALL)], "", id="a new pause has no exemptions"),
        pytest.param([pause(ALL), resume(A)], "", id="an exemption is no start"),
        pytest.param([pause(ALL), resume(A), resume(A)], "a", id="a second resume is"),
        pytest.param([ON, pause(EVERY_A), resume(ONE)], "b", id="a pause that cuts across stays"),
        pytest.param([ON, pause(EVERY_A), resume(ONE, narrower_too=True)], "ab", id="or lets just those go"),
        pytest.param([ON, pause(A, minutes=61)], "bc", id="about to run out"),
        pytest.param([ON, pause(A, minutes=60)], "abc", id="run out"),
        pytest.param([ON, pause(A), pause(A, "second", 1)], "bc", id="another's pause is not shortened"),
        pytest.param([ON, pause(A), pause(ONE, minutes=1)], "bc", id="nor one of another name"),
        pytest.param([ON, pause(A), pause(A, minutes=1)], "abc", id="one's own can be given an end"),
        pytest.param([ON, pause(A), pause(A, "second"), resume(A)], "abc", id="a name's pauses all end"),
    ],
)
def test_which_schedules_are_on(db, steps, expected):
    assert on_after_an_hour(db, steps) == expected


def test_of_several_pauses_the_longest_is_shown(db):
    on_after_an_hour(db, [pause(A, "first", 90), pause(ONE, "second"), pause(ALL, "third", 120)])

    assert pauses.read(db).position(KEYS["a"], START).made_by == "second"


def test_a_forgotten_variable_does_not_switch_production_off(db):
    with pytest.raises(UserError, match="START_GHA_TASKS=true"):
        on_after_an_hour(db, [ON, ("variable", None)])

    assert on_after_an_hour(db, []) == "abc"
    assert on_after_an_hour(db, [("variable", False), ("variable", None)]) == ""


@pytest.mark.parametrize(
    ("wider", "narrower", "expected"),
    [
        ("acme/*/*", "acme/one/*", True),
        ("acme/one/*", "acme/*/*", False),
        ("*/*/dbt_*", "acme/one/dbt_test_*", True),
        ("*/*/dbt_?", "*/*/dbt_*", False),
        ("acme/one/*", "acme/one/load[[]1]", True),
        ("*/*/a", "acme/one/*", False),
    ],
)
def test_whether_a_scope_covers_another(wider, narrower, expected):
    assert pauses.covers(wider, narrower) is expected
