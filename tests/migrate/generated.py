"""A workflow, a reusable workflow and an action, whose expressions read the event in random ways."""

import yaml

from tests.schedules.repos import write

CRONS = ["0 6 * * *", "30 2 * * 0"]
INPUTS = {
    "target": {"type": "choice", "options": ["dev", "prod"], "default": "dev"},
    "tier": {"type": "choice", "options": ["a", "prod"]},
    "full": {"type": "boolean", "default": False},
    "tests": {"type": "boolean", "default": True},
    "dry": {"type": "boolean"},
    "days": {"type": "number", "default": 3},
    "select": {"default": "prod"},
    "reason": {"required": True},
    "note": {},
}
WORDS = [
    "schedule",
    "Schedule",
    "workflow_dispatch",
    "push",
    "dev",
    "prod",
    "true",
    "false",
    "3",
    "0",
    "",
    *CRONS,
]
SHARED = ".github/workflows/shared.yml"
ACTION = ".github/actions/pick/action.yml"


def expression(random, prefixes, depth=3):
    pick = random.choice
    events = [
        "github.event_name",
        "github['event_name']",
        "github.Event_Name",
        "github.event.schedule",
        "vars.mode",
    ]
    name = pick([pick(events), f"{pick(prefixes)}.{pick(list(INPUTS))}"])
    literal = pick([*(f"'{word}'" for word in WORDS), "true", "false", "null", "0", "3"])
    if depth == 0 or random.random() < 0.3:
        return pick([name, name, f"!{name}", f"{name} == {literal}", f"{literal} != {name}", literal])
    left, right = (expression(random, prefixes, depth - 1) for _ in "ab")
    return pick(
        [
            f"{left} && {right}",
            f"{left} || {right}",
            f"{name} || {literal}",
            f"{left} && {literal} || {right}",
            f"({left}) == {right}",
            f"!({left})",
            f"{pick(['contains', 'startsWith'])}({left}, {literal})",
            f"""contains(fromJSON('["push", "schedule"]'), {left})""",
            f"format('x{{0}}', {left})",
            f"toJSON({left})",
        ]
    )


def steps(condition, value):
    return [
        {"if": condition, "shell": "bash", "run": f"dbt deps\ndbt build -t x${{{{ {value} }}}}\n"},
        {
            "if": f"${{{{ {value} }}}}",
            "shell": "bash",
            "run": "make",
            "env": {"A": f"${{{{ {condition} }}}}"},
        },
    ]


def generated_files(random):
    condition, value, passed = (expression(random, ["inputs", "github.event.inputs"]) for _ in range(3))
    elsewhere = [expression(random, ["github.event.inputs"]) for _ in range(2)]
    triggers = {
        "push": None,
        "schedule": [{"cron": cron} for cron in CRONS],
        "workflow_dispatch": {"inputs": INPUTS},
    }
    build = {
        "runs-on": "ubuntu-latest",
        "steps": [*steps(condition, value), {"uses": "./.github/actions/pick"}],
    }
    call = {"uses": f"./{SHARED}", "with": {"value": f"${{{{ {passed} }}}}"}}
    shared = {"runs-on": "ubuntu-latest", "steps": steps(*elsewhere)}
    return {
        ".github/workflows/load.yml": {"on": triggers, "jobs": {"build": build, "call": call}},
        SHARED: {"on": {"workflow_call": {"inputs": {"value": {"type": "string"}}}}, "jobs": {"a": shared}},
        ACTION: {"runs": {"using": "composite", "steps": steps(*reversed(elsewhere))}},
    }


class Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def write_yaml(root, files, **style):
    for path, content in files.items():
        write(root / path, yaml.dump(content, Dumper=Dumper, sort_keys=False, **style))
    return root
