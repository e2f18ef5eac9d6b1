"""A healthy fleet is quiet, and cheap to watch."""

from datetime import timedelta

from sqlalchemy import event

from benchmarks.fleet import generate
from fsc_orchestration.health.model import Condition
from tests.simulation.fleet import schedule_healthy_fleet


def test_a_healthy_fleet_yields_no_alert(rig, hook):
    schedule_healthy_fleet(rig, generate()[:80])
    rig.run_for(hours=2, every=60)

    assert len(rig.runs()) > 80
    assert {verdict.condition for verdict in rig.verdicts.values()} == {Condition.OK, Condition.NEW}
    assert hook.titles == []


def test_a_healthy_week_of_slow_cadences_yields_no_alert(rig, hook):
    rig.schedule("daily,0 0 * * *", "weekly,0 12 * * 1", "monthly,0 0 1 * *")
    for _ in range(17):
        rig.run_until(
            rig.clock() + timedelta(seconds=43_200 - rig.clock().timestamp() % 43_200), every=4 * 3600
        )
        rig.run_for(seconds=30, every=15)

    assert [rig.condition(name) for name in ("daily", "weekly", "monthly")] == ["ok", "ok", "new"]
    assert hook.titles == []


def test_a_tick_asks_the_ledger_no_more_for_many_schedules_than_for_one(rig):
    def statements_of_a_tick():
        rig.run_for(seconds=10)
        seen = []

        def note(connection, cursor, statement, *rest):
            seen.append(statement)

        event.listen(rig.ledger.engine, "before_cursor_execute", note)
        rig.monitor.run()
        event.remove(rig.ledger.engine, "before_cursor_execute", note)
        return seen

    rig.schedule("flow_0,0 0 * * *")
    few = statements_of_a_tick()
    rig.schedule(*(f"flow_{n},0 0 * * *" for n in range(500)))

    assert statements_of_a_tick() == few
    assert all(statement.startswith("SELECT") for statement in few)
