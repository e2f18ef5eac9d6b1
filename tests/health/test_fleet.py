"""A healthy fleet is quiet, and cheap to watch."""

from collections import defaultdict
from datetime import timedelta
from random import Random

from sqlalchemy import event

from benchmarks.fleet import generate
from fsc_orchestration.demo.github import Outcome
from fsc_orchestration.health.conditions import Condition


def schedule_fleet(rig, rows, seed=0):
    """Runs succeed, after a wait for a runner, in up to twice their workflow's usual time."""
    random = Random(seed)
    by_repo = defaultdict(list)
    for row in rows:
        by_repo[row.repo].append(row)
    for repo, own in by_repo.items():
        rig.schedule(*(f'{row.workflow},"{row.cron}"' for row in own), repo=repo)
        for row in own:
            usual, workflow = random.uniform(20, 400), rig.workflow(row.workflow, repo)
            workflow.concurrency = "queue"
            workflow.script = lambda run, attempt, usual=usual: Outcome(
                queued=random.uniform(0, 30), duration=usual * random.uniform(0.5, 2)
            )


def test_a_healthy_fleet_yields_no_alert(rig, hook):
    schedule_fleet(rig, generate()[:80])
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
        rig.watch.run()
        event.remove(rig.ledger.engine, "before_cursor_execute", note)
        return seen

    rig.schedule("flow_0,0 0 * * *")
    few = statements_of_a_tick()
    rig.schedule(*(f"flow_{n},0 0 * * *" for n in range(500)))

    assert statements_of_a_tick() == few
    assert all(statement.startswith("SELECT") for statement in few)
