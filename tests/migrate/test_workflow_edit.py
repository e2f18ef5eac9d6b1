import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fsc_orchestration.migrate.workflow_edit import without_schedule
from fsc_orchestration.schedules.model import Mistake
from fsc_orchestration.schedules.workflow_file import parse_workflow

EDITS = {
    "block": (
        "on:\n  push:\n  schedule:\n    - cron: '0 1 * * *'\n  workflow_dispatch:\n\njobs: {}\n",
        "on:\n  push:\n  workflow_dispatch:\n\njobs: {}\n",
    ),
    "the only trigger, at the end of the file": (
        '"on":\n    schedule:\n    - cron: 0 1 * * *',
        '"on":\n    workflow_dispatch:\n',
    ),
    "comments": (
        "on:\n  schedule: # when\n    # nightly\n    - cron: '0 1 * * *'  # 01:00\n\n"
        "    # - cron: '0 2 * * *'\n"
        "    - cron: '0 3 * * *'\n      timezone: Asia/Tokyo\n    # last\n  push:\n",
        "on:\n  workflow_dispatch: # when\n    # nightly\n    # 01:00\n\n"
        "    # - cron: '0 2 * * *'\n    # last\n  push:\n",
    ),
    "a flow list": (
        "on:\n  schedule: [\n    {cron: '0 1 * * *'}, # one\n  ]\n  workflow_dispatch: {}\n",
        "on:\n    # one\n  workflow_dispatch: {}\n",
    ),
    "a folded cron": (
        "on:\n  schedule:\n    - cron: >\n        0 1 * * *\n\njobs: {}\n",
        "on:\n  workflow_dispatch:\n\njobs: {}\n",
    ),
    "flow, first": (
        "on: {schedule: [{cron: '0 1 * * *'}], workflow_dispatch: {}}\n",
        "on: {workflow_dispatch: {}}\n",
    ),
    "flow, last": (
        "on: { workflow_dispatch: {}, schedule: [{cron: '0 1 * * *'}] } # x\n",
        "on: { workflow_dispatch: {} } # x\n",
    ),
    "flow, with a comment inside": (
        "on: {schedule: [ # why\n  {cron: '0 1 * * *'}]}\n",
        "on: {workflow_dispatch: {} # why\n     }\n",
    ),
    "JSON": ('{"on": {"schedule": [{"cron": "0 1 * * *"}]}}', '{"on": {"workflow_dispatch": {}}}'),
    "an alias": (
        "x: &s [cron: 0 1 * * *]\non:\n  schedule: *s\n",
        "x: &s [cron: 0 1 * * *]\non:\n  workflow_dispatch:\n",
    ),
}


def edit(text):
    return without_schedule(parse_workflow("load.yml", text))


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("top", ["", "\ufeff# Prüfung \U0001f680\n"], ids=["ASCII", "Unicode"])
@pytest.mark.parametrize(("before", "after"), EDITS.values(), ids=EDITS)
def test_only_the_schedule_goes(before, after, top, ending):
    assert edit((top + before).replace("\n", ending)) == (top + after).replace("\n", ending)


@pytest.mark.parametrize(
    "text",
    [
        "on:\n  schedule:\n    - cron: &when '0 1 * * *'\nenv:\n  WHEN: *when\n",
        "x: &events\n  schedule:\n    - cron: '0 1 * * *'\non: *events\n",
    ],
)
def test_an_edit_that_would_reach_further_is_refused(text):
    with pytest.raises(Mistake, match="without anchors"):
        edit(text)


@settings(max_examples=150)
@given(
    events=st.permutations(["push", "workflow_dispatch", "release"]).flatmap(
        lambda events: st.integers(0, 3).flatmap(lambda count: st.permutations([*events[:count], "schedule"]))
    ),
    name=st.text("aé#:'\" \n\U0001f680"),
    style=st.fixed_dictionaries(
        {
            "default_flow_style": st.sampled_from([True, False, None]),
            "default_style": st.sampled_from([None, '"', "'", "|", ">"]),
            "indent": st.integers(2, 6),
            "width": st.sampled_from([12, 200]),
            "line_break": st.sampled_from(["\n", "\r\n"]),
        }
    ),
)
def test_any_way_of_writing_it_keeps_its_meaning(events, name, style):
    crons = [{"cron": "0 1 * * *"}, {"cron": "*/5 * * * *", "timezone": "Asia/Tokyo"}]
    on = {event: crons if event == "schedule" else {"x": name} for event in events}
    text = yaml.dump({"name": name, "on": on, "jobs": [name]}, sort_keys=False, allow_unicode=True, **style)

    after = yaml.safe_load(edit(text))

    assert after["on"].pop("workflow_dispatch") in (on.pop("workflow_dispatch", None), {})
    del on["schedule"]
    assert after == {"name": name, "on": on, "jobs": [name]}
