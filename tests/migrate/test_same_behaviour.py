"""Generated workflows do the same before and after their migration, under every event."""

from random import Random

import pytest
import yaml

from tests.migrate.generated import CRONS, INPUTS, generated_files, write_yaml
from tests.migrate.migrating import migrate
from tests.migrate.runner import dispatch, evaluate, event, render, unwrapped
from tests.schedules.repos import read

BY_HAND = [
    {"reason": "a"},
    {
        "reason": "prod",
        "target": "prod",
        "full": "true",
        "tests": "false",
        "dry": "true",
        "days": "0",
        "note": "3",
    },
    {"reason": "", "select": "", "tier": "prod", "dry": "false"},
]


def observed(files, contexts):
    """Return all that a run with these contexts would do."""
    load, shared, action = files.values()
    every_step = [
        *load["jobs"]["build"]["steps"][:2],
        *shared["jobs"]["a"]["steps"],
        *action["runs"]["steps"],
    ]
    seen = []
    for mode in (None, "prod"):
        known = contexts | {"vars": {"mode": mode}}
        seen.append(repr(evaluate(unwrapped(load["jobs"]["call"]["with"]["value"]), known)))
        for step in every_step:
            texts = [step["run"], *step.get("env", {}).values()]
            seen += [bool(evaluate(unwrapped(step["if"]), known)), *(render(text, known) for text in texts)]
    return seen


@pytest.mark.parametrize("seed", range(80))
def test_scheduled_manual_and_pushed_runs_each_do_what_they_did(tmp_path, seed):
    random = Random(seed)
    before = generated_files(random)
    write_yaml(
        tmp_path, before, default_style=random.choice([None, None, "'", '"']), width=random.choice([50, 1000])
    )

    assert migrate(tmp_path) == ""

    after = {path: yaml.load((tmp_path / path).read_text(), yaml.CSafeLoader) for path in before}
    rows = read(tmp_path).schedules[0].triggers
    declared = after[".github/workflows/load.yml"]["on"]["workflow_dispatch"]["inputs"]
    assert [row.cron for row in rows] == CRONS
    assert observed(after, event("push")) == observed(before, event("push"))
    for fills_in in (True, False):
        for row in rows:
            slot = dispatch(declared, row.inputs, fills_in=fills_in)
            assert observed(after, slot) == observed(before, event("schedule", schedule=row.cron))
        for typed in BY_HAND:
            old, new = (dispatch(inputs, typed, fills_in=fills_in) for inputs in (INPUTS, declared))
            assert observed(after, new) == observed(before, old)
