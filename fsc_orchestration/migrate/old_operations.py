"""The workflows and macros that operated the Snowflake tasks."""

import re
from collections.abc import Iterator

from fsc_orchestration.migrate.checkout import RETIRED, stem
from fsc_orchestration.migrate.trigger_edit import line_end
from fsc_orchestration.schedules.mistakes import Mistake

_RETIRED_SIGN = "# Retired: the Snowflake tasks that this checked have stopped. Use `fsc status`."
_REPLACED_SIGN = "# This no longer pauses or resumes any schedule. Use `fsc pause` and `fsc resume`."
_CREATES_TASKS = re.compile(r"^[^#\r\n]*?\bcreate_gha_tasks\b", re.MULTILINE)


def signposted(file: str, text: str) -> tuple[str, Mistake | None]:
    """Give the text with a first line that says what replaced it, and a remark if that line is new."""
    if stem(file) == RETIRED:
        sign = _RETIRED_SIGN
        remark = Mistake(
            f"{RETIRED} is retired, since it would turn red once the tasks stop.",
            "`fsc status` and alerts replace it. Delete the file after the cut-over.",
        )
    elif file.startswith("dbt_alter_") and "task" in (file + text).lower():
        sign = _REPLACED_SIGN
        remark = Mistake(
            f"{stem(file)} will no longer pause anything, and resuming with it would fire workflows twice.",
            "Use `fsc pause` and `fsc resume`. Delete the file after the cut-over.",
        )
    else:
        return text, None
    if sign in text:
        return text, None
    body = text.removeprefix("\ufeff")
    return text.removesuffix(body) + sign + line_end(text) + body, remark


def task_creators(text: str) -> Iterator[Mistake]:
    for match in _CREATES_TASKS.finditer(text):
        yield Mistake(
            "This creates the Snowflake tasks again, so the next deploy would fire workflows twice.",
            "Remove the call to create_gha_tasks.",
            text.count("\n", 0, match.start()) + 1,
        )
