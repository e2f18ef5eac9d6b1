import pytest

from fsc_orchestration.defs.scheduler.pause_sync import UI, record_switch_changes, update_switches
from fsc_orchestration.ledger import stored_schedules
from fsc_orchestration.ledger.model import State
from tests.simulation.rig import REPO, START, Rig

OK, PAUSED = State.SUCCEEDED, State.PAUSED
ONE, NAME = f"{REPO}/ingest", "models__ingest"


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


class Panel:
    """Switches as Dagster keeps them: only those that were set, each with when."""

    def __init__(self, rig):
        self._rig, self.stored = rig, {}

    def positions(self):
        return {name: on for name, (on, _) in self.stored.items()}

    def default(self, name):
        return True

    def moved_after(self, name, at):
        return self.stored[name][1] >= at

    def move(self, entry, *, on):
        self.click(on=on)

    def click(self, *, on):
        self.stored[NAME] = on, self._rig.clock()

    def take(self):
        with self._rig.ledger.read() as db:
            entries = list(stored_schedules.entries(db).values())
        return entries, record_switch_changes(self._rig.ledger, self, entries, self._rig.clock())

    def sync(self):
        update_switches(self._rig.ledger, self, *self.take(), self._rig.clock(), most=10)


@pytest.fixture
def panel(rig):
    rig.schedule("ingest,* * * * *")
    panel = Panel(rig)
    rig.after_tick.append(panel.sync)
    rig.run_until("09:59:20")
    return panel


def test_the_ui_switch_stops_and_starts_slots(rig, panel):
    panel.click(on=False)
    rig.run_until("10:00:30")
    panel.click(on=True)
    rig.run_until("10:01:30")

    assert rig.states() == [PAUSED, OK]
    assert UI in rig.slots()[0].reason


@pytest.mark.parametrize(("on", "expected"), [(True, OK), (False, PAUSED)])
def test_a_switch_first_read_as_the_slot_comes_due_counts_for_it(rig, panel, on, expected):
    panel.click(on=not on)
    rig.run_until("09:59:50")
    panel.click(on=on)
    rig.clock.now = rig.at("10:00:00.02")
    panel.take()
    rig.run_until("10:00:30")

    assert rig.states() == [expected]


def test_a_pause_shows_in_the_ui_until_it_runs_out(rig, panel):
    rig.flip(ONE, on=False, until=rig.at("10:00:30"))
    rig.run_until("10:00:25")
    assert panel.positions() == {NAME: False}

    rig.run_until("10:01:30")
    assert panel.positions() == {NAME: True}
    assert rig.states() == [PAUSED, OK]


@pytest.mark.parametrize("stored", [{}, {NAME: (True, START)}], ids=["lost", "restored from a backup"])
def test_a_dagster_home_that_forgets_a_pause_does_not_resume_it(rig, panel, stored):
    panel.click(on=False)
    rig.run_until("09:59:40")
    panel.stored = dict(stored)
    rig.run_until("10:00:30")

    assert (rig.states(), panel.positions()) == ([PAUSED], {NAME: False})


def test_disabling_a_row_is_not_a_pause(rig, panel):
    rig.schedule("ingest,* * * * *,false", columns="enabled")
    rig.run_until("10:00:30")
    assert panel.positions() == {NAME: False}

    rig.schedule("ingest,* * * * *,true", columns="enabled")
    rig.run_until("10:01:30")
    assert (rig.states(), panel.positions()) == ([OK], {NAME: True})


def test_the_ui_switch_frees_its_workflow_from_every_pause_and_no_other_workflow(rig, panel):
    rig.schedule("ingest,* * * * *", "other,* * * * *")
    panel.default = {NAME: True}.get
    rig.flip(ONE, on=False, by="one person")
    rig.flip(f"{REPO}/*", on=False, by="another")
    rig.run_until("09:59:40")
    panel.click(on=True)
    rig.run_until("10:00:30")

    assert (rig.states("ingest"), rig.states("other")) == ([OK], [PAUSED])
