"""From a run's end to its `after` row's dispatch, and from a failure to its alert with dbt's error."""

import argparse
import math
import time
from datetime import timedelta
from random import Random
from statistics import median

from benchmarks import fleet
from benchmarks.at_rest import in_another_month
from benchmarks.fleet import Row
from benchmarks.measure import cpu_seconds, most_in_a_minute, wait_until
from benchmarks.scheduler import print_figures, scheduler
from fsc_orchestration.testing.github import Outcome
from fsc_orchestration.times import utc_now
from tests.health.webhook import Webhook
from tests.product.harness import CSV

_ENDLESS = Outcome(duration=math.inf)
_LOG = "12:00:01  Database Error in model orders (models/orders.sql)\n12:00:01    invalid identifier 'AMOUNT'"
_TRIALS = 12
# The fleet's 6 dispatches a minute keep about this many runs open, if they take 8 minutes each.
_OPEN_RUNS, _AWAITED = 48, 3
_CHAIN = "workflow_name,workflow_schedule,after\n" + "".join(
    [f"fails_{n:02},0 0 29 2 *,\n" for n in range(_TRIALS)] + ["leader,0 0 29 2 *,\nfollower,,leader\n"]
)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleet", action="store_true", help="beside the fleet's schedules and open runs")
    busy = fleet.generate() if parser.parse_args(arguments).fleet else []
    own = [f"{fleet.OWNER}/chain{n}" for n in range(_AWAITED + 1 if busy else 1)]
    names = [line.partition(",")[0] for line in _CHAIN.splitlines()[1:]]
    rows = [in_another_month(Row(repo, name, "0 0 1 1 *")) for repo in own for name in names]

    def write_chains(folder):
        for repo in own:
            (folder / repo.partition("/")[2] / CSV).write_text(_CHAIN)

    with (
        Webhook() as webhook,
        scheduler(busy + rows, script=_ENDLESS, arrange=write_chains, FSC_ALERT_URLS=webhook.url) as ours,
    ):
        random = Random(0)
        if busy:
            started = [f"{row.repo}/{row.workflow}" for row in random.sample(busy, _OPEN_RUNS)]
            ours.product.fsc("run", *started, *(f"{repo}/leader" for repo in own[1:-1]))
            time.sleep(60)  # Until those are out of the minute's count.
        since, used = utc_now(), cpu_seconds(ours.pids)
        afters = [_seconds_to_follower(ours, own[0], random) for _ in range(_TRIALS)]
        alerts = [_seconds_to_alert(ours, webhook, own[-1], n, random) for n in range(_TRIALS)]
        cores = (cpu_seconds(ours.pids) - used) / (utc_now() - since).total_seconds()
        open_repos = {run.repo for run in ours.github.runs() if not run.conclusion}
        print_figures(
            {
                "repos with open runs, at the end": len(open_repos),
                "a run ends, to its `after` row's dispatch": _describe(afters),
                "a run fails, to its alert with dbt's error": _describe(alerts),
                "most requests in a minute": most_in_a_minute(
                    r.at for r in ours.github.requests if r.at > since
                ),
                "CPU": f"{cores:.3f} cores",
                "failed ticks": ours.failed_ticks(),
            }
        )


def _end_a_run(ours, repo, workflow, outcome, random):
    ours.product.fsc("run", f"{repo}/{workflow}")
    time.sleep(random.uniform(3, 9))
    ours.github.finish_with(ours.github.runs(repo, f"{workflow}.yml")[-1].id, outcome)
    return utc_now()


def _seconds_to_follower(ours, repo, random):
    ended_at = _end_a_run(ours, repo, "leader", Outcome(), random)

    def followers():
        return [
            run
            for run in ours.github.runs(repo, "follower.yml")
            if run.created_at > ended_at - timedelta(seconds=1)
        ]

    wait_until(followers, "the `after` row", 60, every=0.02)
    seconds = (utc_now() - ended_at).total_seconds()
    ours.github.finish(followers()[0].id)
    return seconds


def _seconds_to_alert(ours, webhook, repo, number, random):
    name = f"fails_{number:02}"
    ended_at = _end_a_run(ours, repo, name, Outcome("failure", log=_LOG), random)
    wait_until(lambda: name in str(webhook.titles), "an alert", 60, every=0.02)
    assert "invalid identifier" in webhook.bodies[-1]
    return (utc_now() - ended_at).total_seconds()


def _describe(seconds):
    return f"{median(seconds):.1f} s; {max(seconds):.1f} s at worst, of {len(seconds)}"


if __name__ == "__main__":
    main()
