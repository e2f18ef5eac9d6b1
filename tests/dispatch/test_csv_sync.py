from dataclasses import replace

import pytest

from fsc_orchestration.config import Repo
from fsc_orchestration.dispatch.csv_sync import known_schedules, read_folders, reload
from fsc_orchestration.github.remote_csv import RemoteReader
from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.ledger.model import State
from fsc_orchestration.schedules.loader import SEED_PATHS
from fsc_orchestration.testing.github import Fault
from tests.simulation.rig import REPO

HEADER = "workflow_name,workflow_schedule\n"
REMOTE = "acme/remote"


def minutes(rig, workflow="ingest", repo=REPO):
    return [run.created_at.minute for run in rig.runs(workflow, repo)]


def problems(rig):
    with rig.ledger.read() as db:
        return [problem.what for found in system_state.csv_problems(db).values() for problem in found]


def afters(rig):
    with rig.ledger.read() as db:
        entries = stored_schedules.entries(db)
    return {
        key.workflow: [row.after.workflow for row in entry.schedule.triggers if row.after]
        for key, entry in entries.items()
    }


def test_added_edited_and_removed_rows_act_forward_only(rig):
    rig.schedule("ingest,*/2 * * * *", "old,* * * * *")
    rig.run_until("10:01:30")
    rig.schedule("ingest,1-59/2 * * * *", "new,* * * * *")
    rig.run_until("10:03:30")

    assert (minutes(rig), minutes(rig, "old"), minutes(rig, "new")) == ([0, 3], [0, 1], [2, 3])


@pytest.mark.parametrize("at", ["09:59:59.999", "10:00:00", "10:00:00.001"])
@pytest.mark.parametrize("ticked_first", [False, True])
def test_an_edit_at_a_slots_instant_neither_loses_nor_doubles_it(rig, at, ticked_first):
    rig.schedule("ingest,* * * * *")
    rig.clock.now = rig.at(at)
    if ticked_first:
        rig.tick()
    rig.schedule("ingest,0-30 * * * *")
    rig.run_until("10:01:30")

    assert minutes(rig) == [0, 1]


def test_an_edit_by_a_scheduler_whose_clock_is_behind_doubles_nothing(rig):
    rig.schedule("ingest,* * * * *")
    rig.run_until("10:00")
    rig.clock.sleep(-2)
    rig.schedule("ingest,0-30 * * * *")
    rig.run_until("10:01:30")

    assert minutes(rig) == [0, 1]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"{HEADER}ingest,61 * * * *\n".encode(), id="the row turns bad"),
        pytest.param(b"\xff\xfe\x00", id="the file is unreadable"),
        pytest.param(b"", id="the file is empty"),
        pytest.param(
            f"{HEADER}<<<<<<< HEAD\ningest,5 * * * *\n=======\ningest,6 * * * *\n>>>>>>> b\n".encode(),
            id="a merge conflict",
        ),
        pytest.param(None, id="the file is gone"),
    ],
)
def test_the_last_good_version_keeps_running(rig, content):
    rig.schedule("ingest,* * * * *")
    seed = rig.folder / REPO / SEED_PATHS[0]
    seed.unlink() if content is None else seed.write_bytes(content)
    rig.restart()
    rig.reload()
    rig.run_until("10:00:30")

    assert minutes(rig) == [0]
    assert problems(rig)
    rig.schedule("ingest,* * * * *")
    assert not problems(rig)


def test_a_waiting_slot_of_a_removed_row_is_not_sent(rig):
    rig.schedule("ingest,0 * * * *")
    rig.transport.connected = False
    rig.run_until("10:00:30")
    rig.schedule("other,0 * * * *")
    rig.transport.connected = True
    rig.run_until("10:02")

    assert (rig.states(), rig.runs()) == ([State.CANCELLED], [])


def test_an_old_row_that_comes_back_cannot_close_a_cycle(rig):
    rig.schedule("a,,b", "b,0 * * * *,", columns="after")
    rig.schedule("a,,misspelt", "b,0 * * * *,", "b,,a", columns="after")

    assert afters(rig) == {"a": ["b"], "b": []}
    assert "has no row" in problems(rig)[0]


def test_a_command_before_the_first_start_does_not_store_a_cycle(rig):
    rig.schedule("a,0 * * * *,", "a,,b", "b,,a", columns="after")
    with rig.ledger.write() as db:
        stored_schedules.remove(db, stored_schedules.entries(db))

    assert [key.workflow for key in known_schedules(rig.ledger, rig.config)] == ["a"]
    rig.reload()
    assert afters(rig) == {"a": []}


def test_a_commands_checkout_never_overwrites_what_is_running(rig):
    rig.schedule("ingest,0 * * * *")
    (rig.folder / REPO / SEED_PATHS[0]).write_text(f"{HEADER}other,0 * * * *\n")

    assert [key.workflow for key in known_schedules(rig.ledger, rig.config)] == ["ingest"]


def test_names_that_collide_in_dagster_stay_apart_and_stable(rig):
    rig.schedule("a-b,0 * * * *")
    rig.schedule("a_b,0 * * * *", "a-b,0 * * * *")

    names = {key.workflow: entry.name for key, entry in known_schedules(rig.ledger, rig.config).items()}
    assert names["a-b"] == "models__a_b"
    assert names["a_b"].startswith("models__a_b_")


@pytest.fixture
def read_remote(rig):
    rig.config = replace(rig.config, repos=(Repo(name=REMOTE),))
    rig.stand_in.add_repo(REMOTE)
    rig.stand_in.add_workflow(REMOTE, "ingest.yaml")
    rig.stand_in.put_file(REMOTE, SEED_PATHS[1], f"{HEADER}ingest,* * * * *\n")
    reader = RemoteReader(rig.config, rig.scheduler.github)
    return lambda: reload(rig.ledger, rig.config, read_folders(rig.config) | reader.read(), rig.clock)


def test_a_repo_without_a_folder_is_read_from_github_and_an_unchanged_one_is_free(rig, read_remote):
    read_remote()
    counted = rig.stand_in.counted_requests
    read_remote()
    assert rig.stand_in.counted_requests == counted

    rig.run_until("10:00:30")
    rig.stand_in.put_file(REMOTE, SEED_PATHS[1], f"{HEADER}ingest,2 * * * *\n")
    read_remote()
    rig.run_until("10:03:30")
    assert [run.created_at.minute for run in rig.runs()] == [0, 2]


@pytest.mark.parametrize(("cache_is_cut_short", "expected"), [(False, {304}), (True, {200})])
def test_unchanged_files_are_free_after_a_restart_too(rig, read_remote, cache_is_cut_short, expected):
    read_remote()
    if cache_is_cut_short:
        (rig.config.home / "github-files.json").write_text('{"files": ')
    rig.restart()
    before = len(rig.stand_in.requests)

    [csv] = RemoteReader(rig.config, rig.scheduler.github).read().values()

    assert csv.complete
    assert {request.status for request in rig.stand_in.requests[before:]} - {404} == expected


def test_while_github_cannot_be_read_its_schedules_keep_running(rig, read_remote):
    read_remote()
    rig.stand_in.inject(Fault.UNAVAILABLE, on="read")
    read_remote()
    rig.run_until("10:00:30")

    assert rig.states() == [State.SUCCEEDED]
    assert "could not be read. GitHub answered 503" in problems(rig)[0]


def test_an_after_may_name_a_repo_that_has_not_been_read_yet(rig, read_remote):
    rig.schedule(f"transform,,{REMOTE}/ingest", columns="after")

    assert (afters(rig), problems(rig)) == ({"transform": ["ingest"]}, [])


@pytest.mark.parametrize(("back_at", "expected"), [("10:50", [50]), ("11:31", [])])
def test_a_row_that_comes_back_within_max_late_is_caught_up(rig, back_at, expected):
    rig.schedule("ingest,15 10 * * *,90m", columns="max_late")
    rig.run_until("10:00")
    rig.schedule()
    rig.run_until(back_at, every=600)
    rig.schedule("ingest,15 10 * * *,90m", columns="max_late")
    rig.run_for(seconds=30)

    assert minutes(rig) == expected


@pytest.mark.parametrize("held_by", ["downtime", "GitHub"])
def test_a_slot_that_was_waiting_when_its_row_went_runs_once_when_it_is_back(rig, held_by):
    rig.schedule("ingest,0 10 * * *")
    if held_by == "downtime":
        rig.down_until("10:02")
    else:
        rig.transport.connected = False
        rig.run_until("10:02")
    for _ in range(2):
        rig.schedule()
        rig.transport.connected = True
        rig.run_for(minutes=2)
        rig.schedule("ingest,0 10 * * *")
        rig.run_for(minutes=2)

    assert (rig.states(), minutes(rig)) == ([State.CANCELLED, State.SUCCEEDED], [4])


def test_an_after_slot_that_was_waiting_when_its_row_went_runs_when_it_is_back(rig):
    rows = "ingest,0 10 * * *,", "next,,ingest"
    rig.schedule(*rows, columns="after")
    rig.run_until("10:00")
    rig.stand_in.inject(Fault.LIMIT_429, on="dispatch", seconds=120)
    rig.run_until("10:01")
    rig.schedule(rows[0], columns="after")
    rig.run_until("10:05")
    rig.schedule(*rows, columns="after")
    rig.run_for(minutes=2)

    assert (rig.states("next"), minutes(rig, "next")) == ([State.CANCELLED, State.SUCCEEDED], [5])


def test_every_slot_of_rows_that_were_missing_is_recorded_and_the_newest_runs(rig):
    rows = "ingest,* * * * *,", "ingest,1 10 * * *,full=true"
    rig.schedule(*rows, columns="inputs", inputs={"full": {}})
    rig.schedule(columns="inputs")
    rig.run_until("10:02:30")
    rig.schedule(rows[0], columns="inputs")
    rig.schedule(*rows, columns="inputs")
    rig.run_until("10:02:55")

    assert sorted(rig.states()) == [State.SUCCEEDED] * 2 + [State.SUPERSEDED] * 2
    assert "Its row was missing" in rig.slots()[0].reason


@pytest.mark.parametrize(
    "meanwhile",
    [
        ["ingest,0 10 * * *,false,a"],
        ["ingest,0 10 * * *,false,a", "ingest,0 9 * * *,,b"],
        ["ingest,0 9 * * *,,a"],
    ],
    ids=["disabled", "disabled beside another", "edited"],
)
def test_a_row_that_was_not_removed_is_not_caught_up(rig, meanwhile):
    for rows in (["ingest,0 10 * * *,,a", "ingest,0 9 * * *,,b"][: len(meanwhile)], meanwhile):
        rig.schedule(*rows, columns="enabled,ref")
    rig.run_until("10:01")
    rig.schedule("ingest,0 10 * * *,,a", columns="enabled,ref")
    rig.run_until("10:02")

    assert rig.slots() == []


def test_during_a_rolling_deploy_the_old_scheduler_leaves_a_new_repo_alone(rig):
    rig.schedule("ingest,* * * * *")
    old = rig.config
    rig.schedule("ingest,* * * * *", repo="acme/new")
    reload(rig.ledger, old, read_folders(old), rig.clock)
    rig.run_until("10:00:30")
    assert minutes(rig, repo="acme/new") == [0]

    rig.run_until("10:01:30")
    reload(rig.ledger, old, read_folders(old), rig.clock)
    rig.run_until("10:02:30")
    assert minutes(rig, repo="acme/new") == [0, 1]


def test_a_repo_written_in_another_case_keeps_its_pauses_and_history(rig):
    rig.schedule("ingest,* * * * *,", "held,* * * * *,", f"next,,{REPO.upper()}/ingest", columns="after")
    rig.flip(f"{REPO}/held", on=False)
    rig.run_until("10:00:30")
    rig.config = replace(rig.config, repos=(Repo(name=REPO.title(), path=rig.folder / REPO),))
    rig.reload()
    rig.run_until("10:01:40")

    assert rig.states("held") == [State.PAUSED] * 2
    assert rig.states("ingest") == rig.states("next") == [State.SUCCEEDED] * 2


def test_an_after_row_that_comes_back_follows_the_success_that_it_missed(rig):
    rows = "ingest,0 10 * * *,", "next,,ingest"
    rig.schedule(*rows, columns="after")
    rig.schedule(rows[0], columns="after")
    rig.run_until("10:05")
    for _ in range(2):
        rig.schedule(*rows, columns="after")
        rig.run_for(minutes=1)
        rig.schedule(rows[0], columns="after")

    assert minutes(rig, "next") == [5]
