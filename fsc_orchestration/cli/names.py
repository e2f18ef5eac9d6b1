"""Names as arguments, their completion in a shell, and the name of whoever typed them."""

import getpass
from typing import Annotated

import typer

from fsc_orchestration.errors import UserError

_HELP = "A workflow, repo/workflow, a repo, or a quoted glob such as '*'."
# The parts of owner/repo/workflow that a name with no, one or two slashes may spell.
_SPANS = (((2, 3), (1, 2)), ((1, 3), (0, 2)), ((0, 3),))


def complete(incomplete: str) -> list[str]:
    """Give the shell the repos and workflows that begin so. It is no place for an error."""
    from fsc_orchestration.cli.service import open_service
    from fsc_orchestration.dispatch.csv_sync import known_schedules

    try:
        config, ledger = open_service()
        keys = known_schedules(ledger, config)
    except UserError:
        return []
    whole = [str(key).split("/") for key in keys]
    names = {
        "/".join(parts[start:end]) for parts in whole for start, end in _SPANS[min(incomplete.count("/"), 2)]
    }
    return sorted(name for name in names if name.startswith(incomplete))


Names = Annotated[list[str], typer.Argument(metavar="NAME...", help=_HELP, autocompletion=complete)]
OptionalNames = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME...]", help=_HELP, autocompletion=complete)
]


def whoami() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "the fsc command"
