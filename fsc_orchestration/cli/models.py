"""`fsc models`: each model's state, age, builder and next build. It reads the ledger alone."""

import gc
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from fsc_orchestration.cli.output import JsonFlag, plain, print_json, print_table
from fsc_orchestration.cli.service import open_service
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.model_state import (
    RANK,
    UNHEALTHY,
    ModelHealth,
    ModelState,
    describe_test,
    judge_models,
    read_model_facts,
)
from fsc_orchestration.ledger import system_state
from fsc_orchestration.schedules.model import nearest
from fsc_orchestration.text import count_of, shorten
from fsc_orchestration.times import format_duration, format_instant, utc_now

_HELP = "A model, its relation, a repo, a workflow, or a quoted glob such as '*.silver.*'."
_HEADINGS = ("MODEL", "STATE", "AGE", "BUILT BY", "NEXT (UTC)", "DETAIL")
_LONGEST_DETAIL = 200
_COLOURS = dict.fromkeys(UNHEALTHY, "red") | dict.fromkeys(
    (ModelState.OUT_OF_DATE, ModelState.UNKNOWN, ModelState.WARNED), "yellow"
)


def models(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]", help=_HELP)] = None,
    as_json: JsonFlag = False,
    unhealthy: Annotated[bool, typer.Option("--unhealthy", help="Leave out the healthy models.")] = False,
) -> None:
    """Show the state of dbt's models, worst first. Exits 1 when one is failed or stale."""
    gc.disable()  # Collecting while thousands of results are read would take longer than the rest.
    _, ledger = open_service()
    with ledger.read() as db:
        facts, problems = read_model_facts(db), system_state.manifest_problems(db)
    now = utc_now()
    found = list(judge_models(facts, now).values())
    if names:
        found = _named(names, found)
        problems = tuple(each for each in problems if each.repo in {one.model.repo for one in found})
    found.sort(key=lambda each: (RANK[each.state], each.model.relation))
    errors = [f"{problem.what} {problem.fix}" for problem in problems if problem.severity == "error"]
    is_healthy = not errors and not any(each.state in UNHEALTHY for each in found)
    shown = [each for each in found if each.state in UNHEALTHY or not unhealthy]
    if as_json:
        print_json({"healthy": is_healthy, "problems": errors, "models": [_as_json(e, now) for e in shown]})
    else:
        for error in errors:
            typer.secho(f"{plain(error)}\n", fg="red")
        _print(found, shown, now)
    raise typer.Exit(0 if is_healthy else 1)


def _named(names: Sequence[str], known: Collection[ModelHealth]) -> list[ModelHealth]:
    spellings = {each.model.relation: _spellings(each) for each in known}
    wanted: set[str] = set()
    for name in names:
        typed = name.lower()
        is_glob = any(mark in typed for mark in "*?[")
        matches = {
            relation
            for relation, own in spellings.items()
            if typed in own or (is_glob and any(fnmatchcase(each, typed) for each in own))
        }
        if not matches:
            close = nearest(typed, {each for own in spellings.values() for each in own})
            hint = f"Did you mean {close}?" if close else "`fsc models` lists them."
            raise UserError(plain(f'No model, repo or workflow with models is called "{name}". {hint}'))
        wanted |= matches
    return [each for each in known if each.model.relation in wanted]


def _spellings(health: ModelHealth) -> set[str]:
    model = health.model
    paths = [(model.relation, "."), (model.repo, "/"), *((str(key), "/") for key in health.builders)]
    tails = (path.lower().split(mark, skip)[-1] for path, mark in paths for skip in range(3))
    return {model.name.lower(), *tails}


def _print(found: Sequence[ModelHealth], shown: Sequence[ModelHealth], now: datetime) -> None:
    if not found:
        typer.echo("No models are on record. They appear once a running scheduler has loaded a manifest.")
        return
    if shown:
        colours = [_COLOURS.get(each.state, "") for each in shown]
        print_table(_HEADINGS, (_row(each, now) for each in shown), colours)
        typer.echo("".join(f"\n{plain(line)}" for line in _in_full(shown[0])) if len(found) == 1 else "")
    counts = ", ".join(f"{count:,} {state}" for state, count in Counter(e.state for e in found).items())
    typer.echo(f"{count_of(len(found), 'model')}: {counts}.")


def _row(health: ModelHealth, now: datetime) -> tuple[str, ...]:
    link = health.run_url if health.state in UNHEALTHY - {ModelState.OUT_OF_DATE} else None
    return (
        health.model.relation,
        health.state,
        format_duration(now - health.built_at) if health.built_at else "",
        "" if health.is_dropped else ", ".join(map(str, health.builders)),
        f"{health.next_build_at:%Y-%m-%d %H:%M}" if health.next_build_at else "",
        " ".join(filter(None, (shorten(health.detail, _LONGEST_DETAIL), link))),
    )


def _in_full(health: ModelHealth) -> list[str]:
    """What a table's line has no room for."""
    lines = [f"Overdue from: {format_instant(health.overdue_at)}"] if health.overdue_at else []
    if health.result and health.result.message:
        lines += health.result.message.splitlines()
    for test in health.tests:
        lines += [f"{describe_test(test)}: {test.run_url}"]
        lines += [f"  {line}" for line in (test.message or "").splitlines()]
    return [*lines, ""]


def _as_json(health: ModelHealth, now: datetime) -> dict[str, object]:
    model = health.model
    return {
        "relation": model.relation,
        "name": model.name,
        "repo": model.repo,
        "kind": model.kind,
        "state": health.state,
        "detail": health.detail,
        "run_url": health.run_url,
        "built_at": health.built_at,
        "age_seconds": (now - health.built_at).total_seconds() if health.built_at else None,
        "built_by": [] if health.is_dropped else [str(key) for key in health.builders],
        "next_build_at": health.next_build_at,
        "overdue_at": health.overdue_at,
        "tests": [
            {
                "name": test.test,
                "status": test.status,
                "failing_rows": test.failing_rows,
                "message": test.message,
                "run_url": test.run_url,
            }
            for test in health.tests
        ],
    }
