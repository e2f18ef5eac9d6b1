"""Pausing, resuming, running, cancelling and backfilling. Each has a form, and what posting it does.

They only write to the ledger. The scheduler does the rest, as it does for a shell without credentials.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.board import summary
from fsc_orchestration.board.service import Page, Visit
from fsc_orchestration.dispatch import backfill, pausing
from fsc_orchestration.dispatch.planner import record_manual, usual_row
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.health.model_state import going_stale
from fsc_orchestration.health.report import ScheduleHealth
from fsc_orchestration.ledger import pauses
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.ledger.wording import what_is_sent
from fsc_orchestration.links import LONGEST_AUTHOR, board_path
from fsc_orchestration.runs.manual import ask_to_cancel, cancel_backfills, prepare_run, read_workflow_file
from fsc_orchestration.schedules.model import Key, Mistake, Schedule, Trigger, quoted
from fsc_orchestration.schedules.names import select
from fsc_orchestration.schedules.workflow_file import Input
from fsc_orchestration.text import count_of
from fsc_orchestration.times import parse_duration

_LONGEST_NAME = 500
# Following more through the lineage takes over a second, only to say that most tables go stale.
_MOST_SCHEDULES_TRACED = 1_000
_LOCAL_TIME = "%Y-%m-%dT%H:%M"


class Done(Struct, frozen=True):
    lines: Sequence[str]
    path: str
    """The page on which to say so."""


class Action(Struct, frozen=True):
    form: Callable[[Visit], Page]
    act: Callable[[Visit], Done]


class InputField(Struct, frozen=True):
    name: str
    value: str
    required: bool = False
    choices: Sequence[str] = ()


def proxy_user(visit: Visit) -> str:
    return visit.config.ui.user_in(visit.request.headers)


def _author(visit: Visit) -> str:
    """A typed name is marked, since nothing vouches for it. Without one, pauses would replace each other."""
    if user := proxy_user(visit):
        return user
    typed = " ".join(visit.field("by").split())
    if not 0 < len(typed) <= LONGEST_AUTHOR:
        raise UserError(f"Give your name, in {LONGEST_AUTHOR} characters at most.")
    return f"{typed} (on the board)"


def _pause_form(visit: Visit) -> Page:
    chosen = _chosen(visit)
    stale = []
    if len(chosen) <= _MOST_SCHEDULES_TRACED:
        own, readers = going_stale(visit.tables.facts, _keys(chosen), visit.now)
        stale = [model.relation for model in (*own, *readers)]
    return _form("pause", visit, chosen, stale=stale, holds=summary.holds(visit.pauses, chosen, visit.now))


def _pause(visit: Visit) -> Done:
    chosen, by = _confirmed(visit), _author(visit)
    try:
        span = parse_duration(visit.field("for")) if visit.field("for") else None
    except ValueError as error:
        raise UserError(str(error)) from None
    with visit.ledger.write() as db:
        made = pausing.pause(
            db,
            [visit.field("name")],
            by=by,
            now=visit.clock(),
            note=visit.field("note"),
            span=span,
            begins_at=_local_instant(visit, "from"),
            catches_up=bool(visit.field("catch_up")),
        )
    return Done(made.lines, _page_of(chosen))


def _resume_form(visit: Visit) -> Page:
    chosen = _chosen(visit)
    scope = select([visit.field("name")], _keys(chosen)).scopes[0]
    holds = summary.holds(visit.pauses, chosen, visit.now)
    return _form(
        "resume",
        visit,
        chosen,
        holds=holds,
        off=sum(not verdict.switch.is_on for verdict in chosen),
        never_started=sum(not visit.pauses.is_started(verdict.key, visit.now) for verdict in chosen),
        others=[hold for hold in holds if not pauses.covers(hold.pause.made.scope, scope)],
    )


def _resume(visit: Visit) -> Done:
    chosen, by = _confirmed(visit), _author(visit)
    with visit.ledger.write() as db:
        lines = pausing.resume(
            db,
            [visit.field("name")],
            by=by,
            now=visit.clock(),
            note=visit.field("note"),
            narrower_too=bool(visit.field("all")),
            to_end_all="resume again and tick the narrower pauses",
        )
    return Done(lines, _page_of(chosen))


def _run_form(visit: Visit) -> Page:
    verdict = _the_one(visit)
    schedule = verdict.entry.schedule
    row, declared, unread = _row(visit, schedule), dict[str, Input](), None
    try:
        if not row.dbt:
            declared = read_workflow_file(visit.config, visit.github(), schedule, row.ref).inputs
    except (GitHubError, Mistake) as error:
        unread = error.what if isinstance(error, Mistake) else str(error)
    fields = [
        InputField(name, row.inputs.get(name, each.default), each.required, each.choices)
        for name, each in declared.items()
    ]
    fields += [InputField(name, value) for name, value in row.inputs.items() if name not in declared]
    return _form(
        "run", visit, [verdict], row=row, inputs=fields, unread=unread, going=_going(visit, [verdict])
    )


def _run(visit: Visit) -> Done:
    _require_scheduler(visit, "run")
    schedule, by = _the_one(visit).entry.schedule, _author(visit)
    row, ref = _row(visit, schedule), visit.field("ref")
    # Only what was changed is laid over the row. Otherwise the run is the row's own work, and can mend it.
    names = (name.removeprefix("input.") for name in visit.fields if name.startswith("input."))
    typed = {name: visit.fields[f"input.{name}"] for name in names}
    inputs = {name: text for name, text in typed.items() if text != visit.fields.get(f"was.{name}")}
    ready = prepare_run(
        visit.config, visit.github(), schedule, row, inputs=inputs, ref=ref if ref != row.ref else None
    )
    with visit.ledger.write() as db:
        slot = record_manual(db, ready.schedule, by=by, now=visit.clock(), row=ready.row)
    lines = [f"Asked for a run of {slot.key} with {what_is_sent(slot) or 'no inputs'}."]
    lines += [f"It was not checked against its workflow file. {ready.unchecked}"] if ready.unchecked else []
    return Done(lines, board_path(*slot.key))


def _cancel_form(visit: Visit) -> Page:
    chosen = _chosen(visit)
    keys = set(_keys(chosen))
    planned = sum(each.left for each in visit.state.backfills if each.next.key in keys)
    return _form("cancel", visit, chosen, going=_going(visit, chosen), planned=planned)


def _cancel(visit: Visit) -> Done:
    _require_scheduler(visit, "cancel")
    chosen, by, ticked = _chosen(visit), _author(visit), set(visit.fields.getlist("slot"))
    # First, or a backfill's next slot would start as its running one stops.
    dropped = cancel_backfills(visit.ledger, set(_keys(chosen)), by=by) if visit.field("backfill") else []
    # Only what the form showed. A run that has begun since is not what the person looked at.
    asked = ask_to_cancel(visit.ledger, [s.id for s in _going(visit, chosen) if str(s.id) in ticked], by=by)
    stopping = sum(slot.is_open for slot in asked)
    unsent = len(dropped) + len(asked) - stopping
    lines = [f"Cancelled {count_of(unsent, 'slot')} that had not started."] if unsent else []
    lines += [f"Asked for {count_of(stopping, 'run')} to be cancelled."] if stopping else []
    return Done(lines or ["Nothing was cancelled: nothing that you chose is still going."], _page_of(chosen))


def _backfill_form(visit: Visit) -> Page:
    chosen, found, notes = _chosen(visit), None, list[str]()
    if visit.field("from"):
        try:
            with visit.ledger.read() as db:
                found, notes = _plan_backfill(visit, db, chosen)
        except UserError as error:
            notes = [str(error)]
    local = visit.now.astimezone(visit.zone)
    return _form(
        "backfill",
        visit,
        chosen,
        found=found,
        notes=notes,
        yesterday=f"{local - timedelta(days=1):{_LOCAL_TIME}}",
        today=f"{local:{_LOCAL_TIME}}",
    )


def _backfill(visit: Visit) -> Done:
    _require_scheduler(visit, "backfill")
    chosen, by = _chosen(visit), _author(visit)
    with visit.ledger.write() as db:
        found, _ = _plan_backfill(visit, db, chosen)
        _check_count(visit, len(found.to_run), "slot")
        recorded = backfill.record_backfill(db, found, by=by, now=visit.clock())
    told = f"Planned {count_of(len(recorded), 'run')}: oldest first, and one at a time for each workflow."
    return Done([told], _page_of(chosen))


def _plan_backfill(
    visit: Visit, db: Connection, chosen: Sequence[ScheduleHealth]
) -> tuple[backfill.Backfill, list[str]]:
    schedules, notes = backfill.with_crons([verdict.entry.schedule for verdict in chosen])
    found = backfill.plan_backfill(
        db,
        schedules,
        _local_instant(visit, "from") or visit.now,
        _local_instant(visit, "to") or visit.now,
        now=visit.now,
        latest=bool(visit.field("latest")),
        history_lasts=visit.config.retention.ledger,
    )
    return found, [*backfill.describe(found, visit.pauses, visit.now, latest="only the latest slot"), *notes]


ACTIONS = {
    "pause": Action(_pause_form, _pause),
    "resume": Action(_resume_form, _resume),
    "run": Action(_run_form, _run),
    "cancel": Action(_cancel_form, _cancel),
    "backfill": Action(_backfill_form, _backfill),
}


def _form(verb: str, visit: Visit, chosen: Sequence[ScheduleHealth], **values: object) -> Page:
    shared = {"verb": verb, "chosen": chosen, "keys": _keys(chosen), "back": _page_of(chosen), "error": None}
    return Page(f"actions/{verb}.html", shared | {"proxy_user": proxy_user(visit)} | values)


def _chosen(visit: Visit) -> list[ScheduleHealth]:
    by_key = {verdict.key: verdict for verdict in visit.state.schedules}
    if len(name := visit.field("name")) > _LONGEST_NAME:
        raise UserError(f"No name is longer than {_LONGEST_NAME} characters.")
    return [by_key[key] for key in select([name], by_key).keys]


def _confirmed(visit: Visit) -> list[ScheduleHealth]:
    _check_count(visit, len(chosen := _chosen(visit)), "schedule")
    return chosen


def _check_count(visit: Visit, count: int, noun: str) -> None:
    if visit.field("count") != str(count):
        raise UserError(f"Nothing was done, because this now comes to {count_of(count, noun)}. Check again.")


def _the_one(visit: Visit) -> ScheduleHealth:
    first, *others = _chosen(visit)
    if others:
        raise UserError(f"The board runs one workflow at a time. Name one, such as {first.key}.")
    return first


def _keys(chosen: Sequence[ScheduleHealth]) -> list[Key]:
    return [verdict.key for verdict in chosen]


def _going(visit: Visit, chosen: Sequence[ScheduleHealth]) -> list[Slot]:
    keys = set(_keys(chosen))
    return [slot for slot in visit.state.open_slots if slot.key in keys]


def _page_of(chosen: Sequence[ScheduleHealth]) -> str:
    if len(chosen) == 1:
        return board_path(*chosen[0].key)
    repos = {verdict.key.repo for verdict in chosen}
    return board_path(repos.pop() if len(repos) == 1 else None)


def _row(visit: Visit, schedule: Schedule) -> Trigger:
    """A row goes by its work, and not its place, so that an edit of the CSV cannot swap it for another."""
    if "row" not in visit.fields:
        with visit.ledger.read() as db:
            return usual_row(db, schedule, visit.now)
    for row in schedule.triggers:
        if row.work == visit.field("row"):
            return row
    raise UserError(f"That row of {schedule.key} has been edited or removed. Open its page again.")


def _require_scheduler(visit: Visit, command: str) -> None:
    if not visit.state.scheduler_is_up:
        raise UserError(f"The scheduler is not running. Start it, or use `fsc {command}` in a shell.")


def _local_instant(visit: Visit, name: str) -> datetime | None:
    if not (text := visit.field(name)):
        return None
    try:
        return datetime.strptime(text, _LOCAL_TIME).replace(tzinfo=visit.zone).astimezone(UTC)
    except ValueError, OverflowError:
        raise UserError(f"{quoted(text)} is not a time. Write it as 2027-01-31T10:00.") from None
