from dataclasses import replace

import pytest

from fsc_orchestration.defs.asset_keys import asset_key, repo_switch_names
from fsc_orchestration.defs.internals.authors import current_user
from fsc_orchestration.ledger import pauses, stored_schedules, system_state
from fsc_orchestration.ledger.model import State
from fsc_orchestration.ledger.pauses import UI
from fsc_orchestration.ledger.system_state import Heartbeat
from fsc_orchestration.schedules.model import Key
from tests.simulation.rig import REPO

OK, PAUSED = State.SUCCEEDED, State.PAUSED
ONE, NAME, AFTER, WHOLE = f"{REPO}/ingest", "models__ingest", "models__report", "repo_acme_models"
ROWS = ("ingest,* * * * *,,", "other,* * * * *,,", "report,,other,", "unused,* * * * *,,false")


@pytest.fixture
def start(rig, load, our_instance):
    def start():
        rig.schedule(*ROWS, columns="after,enabled")
        loaded = load(our_instance)
        rig.after_tick.append(loaded.pause_sync.sync)
        rig.run_until("09:59:10")
        rig.clock.sleep(1)
        return loaded

    return start


@pytest.fixture
def ui(start):
    return start().ui


def record_clicks_of_due(rig, loaded):
    """As the dispatcher does, before it plans."""
    with rig.ledger.read() as db:
        due = stored_schedules.due(db, rig.clock())
    loaded.pause_sync.record_clicks(due)


def last_word(ui, name=NAME):
    return ui.ticks(name)[-1].skip_reason


@pytest.mark.parametrize(("name", "workflow"), [(NAME, "ingest"), (AFTER, "report")])
def test_a_workflows_switch_stops_and_starts_its_slots(rig, ui, name, workflow):
    ui.click(name, on=False)
    rig.run_until("10:00:30")
    rig.clock.sleep(1)
    ui.click(name, on=True)
    rig.run_until("10:01:30")

    assert rig.states(workflow) == [PAUSED, OK]
    assert UI in rig.slots(workflow)[0].reason


def test_a_repos_switch_stops_all_of_it_and_then_restores_what_was_there(rig, ui):
    rig.flip(ONE, on=False, note="broken")
    ui.click(WHOLE, on=False)
    rig.run_until("10:00:30")
    assert not any(map(ui.is_on, [NAME, "models__other", AFTER]))

    rig.clock.sleep(1)
    ui.click(WHOLE, on=True)
    rig.run_until("10:01:30")

    assert [rig.states(each) for each in ("ingest", "other", "report")] == [[PAUSED] * 2, [PAUSED, OK], [OK]]
    assert [*map(ui.is_on, [WHOLE, NAME, AFTER])] == [True, False, True]


@pytest.mark.parametrize(("scope", "is_on"), [(f"{REPO}/*", False), ("*", False), (ONE, True)])
def test_a_repos_switch_is_off_in_a_pause_that_covers_the_repo(rig, ui, scope, is_on):
    rig.flip(scope, on=False)
    rig.run_until("09:59:20")

    assert ui.is_on(WHOLE) == is_on


def test_a_repos_switch_is_the_cut_over_too(rig, start):
    rig.config = replace(rig.config, env={**rig.config.env, "START_GHA_TASKS": "false"})
    ui = start().ui
    assert not ui.is_on(WHOLE)

    ui.click(WHOLE, on=True)
    rig.run_until("10:00:30")

    assert (rig.states("ingest"), ui.is_on(NAME), ui.is_on(WHOLE)) == ([OK], True, True)


def test_repos_whose_names_differ_only_in_punctuation_get_a_switch_each():
    names = repo_switch_names(["acme/a-b", "acme/a_b", "acme/c--d"])

    assert len(set(names.values())) == 3
    assert names["acme/c--d"] == "repo_acme_c_d"


@pytest.mark.parametrize("name", [NAME, WHOLE])
@pytest.mark.parametrize(("on", "expected"), [(True, OK), (False, PAUSED)])
def test_a_switch_first_read_as_the_slot_comes_due_counts_for_it(rig, start, name, on, expected):
    loaded = start()
    loaded.ui.click(name, on=not on)
    rig.run_until("09:59:50")
    rig.clock.sleep(1)
    loaded.ui.click(name, on=on)
    rig.clock.now = rig.at("10:00:00.02")
    record_clicks_of_due(rig, loaded)
    rig.run_until("10:00:30")

    assert rig.states("ingest") == [expected]


def test_a_pause_shows_who_why_and_until_when_and_ends_on_time(rig, start, our_instance):
    loaded = start()
    rig.flip(ONE, on=False, by="ops", note="merging", until=rig.at("10:00:30"))
    rig.run_until("10:00:25")
    [seen] = our_instance.fetch_observations(asset_key(Key(REPO, "ingest")), limit=5).records
    assert not loaded.ui.is_on(NAME)
    assert all(part in last_word(loaded.ui) for part in ("ops", "merging", "10:00:30"))
    assert seen.asset_observation.metadata["switch"].text == last_word(loaded.ui)
    assert loaded.pause_sync.next_expiry() == rig.at("10:00:30")

    rig.run_until("10:00:30")
    assert loaded.ui.is_on(NAME)


def test_a_second_pause_is_told_though_the_switch_is_off_already(rig, ui):
    rig.flip(ONE, on=False, by="ops", until=rig.at("11:00"))
    rig.run_until("09:59:20")
    rig.flip(ONE, on=False, by="finance", note="month end")
    rig.run_until("09:59:40")

    assert ["month end" in tick.skip_reason for tick in ui.ticks(NAME)] == [False, True]


@pytest.mark.parametrize("mishap", ["lost", "restored", "reset"])
def test_a_switch_that_forgets_a_pause_does_not_resume_it_and_says_so(rig, ui, mishap):
    ui.click(NAME, on=False)
    ui.click(NAME, on=True)
    restore = ui.back_up(NAME)
    rig.flip(ONE, on=False, note="merging")
    rig.run_until("09:59:40")
    {"lost": lambda: ui.forget(NAME), "restored": restore, "reset": lambda: ui.reset(NAME)}[mishap]()
    rig.run_until("10:00:30")

    assert (rig.states("ingest"), ui.is_on(NAME)) == ([PAUSED], False)
    assert last_word(ui).startswith("Switched back off")
    assert "merging" in last_word(ui)


def test_a_reset_right_after_a_pause_is_noticed(rig, ui):
    rig.flip(ONE, on=False)
    rig.run_until("09:59:15")
    ui.reset(NAME)
    rig.run_until("09:59:20")

    assert not ui.is_on(NAME)


def test_a_disabled_rows_switch_goes_back_and_says_why(rig, ui):
    ui.click("models__unused", on=True)
    rig.run_until("10:00:30")

    assert (rig.states("unused"), ui.is_on("models__unused")) == ([], False)
    assert "enabled set to false" in last_word(ui, "models__unused")


def test_disabling_a_row_is_not_a_pause(rig, ui):
    rig.schedule("ingest,* * * * *,false", columns="enabled")
    rig.run_until("10:00:30")
    assert not ui.is_on(NAME)

    rig.schedule("ingest,* * * * *,true", columns="enabled")
    rig.run_until("10:01:30")
    assert (rig.states("ingest"), ui.is_on(NAME)) == ([OK], True)


def test_a_workflows_switch_frees_it_from_every_pause_and_no_other_workflow(rig, ui):
    rig.flip(ONE, on=False, by="one person")
    rig.flip(f"{REPO}/*", on=False, by="another")
    rig.run_until("09:59:40")
    rig.clock.sleep(1)
    ui.click(NAME, on=True)
    rig.run_until("10:00:30")

    assert (rig.states("ingest"), rig.states("other")) == ([OK], [PAUSED])


def test_a_workflow_whose_cron_became_an_after_keeps_its_pause(rig, ui, load, our_instance):
    ui.click(NAME, on=False)
    rig.run_until("09:59:20")
    rig.schedule("ingest,,other", "other,* * * * *,", columns="after")

    reloaded = load(our_instance)
    reloaded.pause_sync.sync()

    assert not reloaded.ui.is_on(NAME)


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("stop all, start all", [PAUSED, PAUSED, OK]),
        ("stop all, start the sensors first", [PAUSED, PAUSED, OK]),
        ("stop only the dispatcher", [State.SUPERSEDED, OK, OK]),
    ],
)
def test_slots_that_were_stopped_along_with_our_sensors_are_not_replayed(rig, start, how, expected):
    loaded = start()
    with rig.ledger.write() as db:
        system_state.save_heartbeat(db, "dispatch", Heartbeat(rig.clock()))
    if how.startswith("stop all"):
        loaded.ui.click_all(on=False)
    loaded.ui.click("fsc_dispatch", on=False)
    rig.down_until("10:01:20")
    if how.endswith("first"):
        loaded.ui.click("fsc_dispatch", on=True)
        loaded.pause_sync.sync()
        rig.clock.sleep(1)
    loaded.ui.click_all(on=True)
    rig.clock.sleep(1)
    record_clicks_of_due(rig, loaded)
    rig.run_until("10:02:30")

    assert rig.states("ingest") == expected
    assert any(slot.missed for slot in rig.slots()) == (PAUSED not in expected)
    with rig.ledger.read() as db:
        assert pauses.read(db).live(rig.clock()) == []


@pytest.mark.parametrize("name", [NAME, AFTER, WHOLE])
def test_a_click_has_the_name_that_came_with_it_and_no_other(rig, ui, name):
    for user, on in (("first", False), ("second", True), ("", False)):
        with current_user.set(user):
            ui.click(name, on=on)
        rig.run_for(seconds=6)
        rig.clock.sleep(1)

    with rig.ledger.read() as db:
        authors = [change.made_by for change in pauses.read(db).log[-3:]]
    assert authors == ["first (in Dagster)", "second (in Dagster)", UI]
