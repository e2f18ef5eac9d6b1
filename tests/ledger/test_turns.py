from collections import Counter
from dataclasses import replace

from fsc_orchestration.config import GitHubSettings


def test_workflows_take_turns_on_either_database(rig):
    rig.config = replace(rig.config, github=GitHubSettings(dispatches_per_minute=2))
    rig.restart()
    rig.schedule(*(f"job{n},* * * * *,skip" for n in range(5)), columns="overlap")
    rig.run_until("10:04:30", every=30)

    assert Counter(run.file for run in rig.runs()) == {f"job{n}.yml": 2 for n in range(5)}
