"""Under every fault at once, a watch that reads only changes agrees with one that reads everything."""

from fsc_orchestration.alerts.monitor import Monitor
from fsc_orchestration.health.report import report
from fsc_orchestration.ledger.rewind import is_ahead
from tests.simulation.parts import InlineExecutor
from tests.simulation.storm import Storm


def test_a_running_watch_agrees_with_a_fresh_report(tmp_path):
    storm = Storm(tmp_path, 1, 5)
    watch = Monitor(storm.rig.ledger, storm.rig.config, storm.rig.clock, pool=InlineExecutor())
    run_for, seen = storm.run_for, set()

    def run_and_compare(seconds):
        run_for(seconds)
        kept = {key: (verdict.condition, verdict.strip) for key, verdict in watch.run().items()}
        with storm.rig.ledger.read() as db:
            if is_ahead(db, storm.rig.clock()):  # Then the watch stands still.
                return
            fresh = report(db, storm.rig.clock()).schedules
        assert kept == {verdict.key: (verdict.condition, verdict.strip) for verdict in fresh}
        seen.update(verdict.condition for verdict in fresh)

    storm.run_for = run_and_compare
    with storm.rig:
        storm.blow(32)

    assert seen >= {"ok", "failed", "paused", "disabled on GitHub"}
