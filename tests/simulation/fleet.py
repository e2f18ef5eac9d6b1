"""A whole fleet's schedules on a rig."""

from collections import defaultdict
from random import Random

from fsc_orchestration.testing.github import Outcome
from tests.simulation.rig import TICK_SECONDS


def schedule_fleet(rig, rows, **workflow_settings):
    by_repo = defaultdict(list)
    for row in rows:
        by_repo[row.repo].append(f'{row.workflow},"{row.cron}"')
    for repo, own in by_repo.items():
        rig.schedule(*own, repo=repo, **workflow_settings)


def schedule_healthy_fleet(rig, rows):
    """Runs succeed, after a wait for a runner, in up to twice their workflow's usual time."""
    random = Random(0)
    schedule_fleet(rig, rows)
    for row in rows:
        usual, workflow = random.uniform(20, 400), rig.workflow(row.workflow, row.repo)
        workflow.concurrency = "queue"
        workflow.script = lambda run, attempt, usual=usual: Outcome(
            queued=random.uniform(0, 30), duration=usual * random.uniform(0.5, 2)
        )


def counted_requests_by_hour(rig, rows, hours, every=TICK_SECONDS):
    """Each run is seen queued, running and ended, which is the dearest case."""
    random = Random(0)

    def outcome(run_number, attempt):
        conclusion = "failure" if random.random() < 0.05 else "success"
        return Outcome(conclusion, queued=random.randint(15, 30), duration=random.randint(60, 900))

    schedule_fleet(rig, rows, script=outcome)
    counts = []
    for _ in range(hours):
        before = rig.stand_in.counted_requests
        rig.run_for(hours=1, every=every)
        counts.append(rig.stand_in.counted_requests - before)
    return counts
