"""A whole fleet on a rig, to count what it costs of GitHub's hourly budget."""

from collections import defaultdict
from random import Random

from fsc_orchestration.demo.github import Outcome


def counted_requests_by_hour(rig, rows, hours):
    """Each run is seen queued, running and ended, which is the dearest case."""
    random, by_repo = Random(0), defaultdict(list)

    def outcome(run_number, attempt):
        conclusion = "failure" if random.random() < 0.05 else "success"
        return Outcome(conclusion, queued=random.randint(15, 30), duration=random.randint(60, 900))

    for row in rows:
        by_repo[row.repo].append(f'{row.workflow},"{row.cron}"')
    for repo, own in by_repo.items():
        rig.schedule(*own, repo=repo, script=outcome)
    counts = []
    for _ in range(hours):
        before = rig.stand_in.counted_requests
        rig.run_for(hours=1)
        counts.append(rig.stand_in.counted_requests - before)
    return counts
