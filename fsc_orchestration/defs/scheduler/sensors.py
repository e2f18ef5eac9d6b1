"""The sensors that dispatch, follow and watch. Each hands over to the next through the ledger."""

from dagster import DefaultSensorStatus, SensorEvaluationContext, SkipReason, sensor

from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.scheduler.mirror import Mirror
from fsc_orchestration.defs.scheduler.right_of_way import dispatching, give_way
from fsc_orchestration.defs.scheduler.stages import stage
from fsc_orchestration.demo import is_demo, keep_playing

# Dagster's loop comes round every 5 s. Asking for exactly that would miss some rounds.
every_round = sensor(minimum_interval_seconds=1, default_status=DefaultSensorStatus.RUNNING)


@every_round
def fsc_dispatch(context: SensorEvaluationContext) -> SkipReason:
    """Waits for each slot's instant and dispatches it. While this is off, nothing runs."""
    if is_demo(runtime.config()):
        keep_playing(runtime.config(), runtime.ledger())
    with stage("dispatch") as stages, dispatching():
        sent = stages.dispatcher.run(stages.switches(context).take)
    return SkipReason(f"Slots dispatched: {sent}.")


@every_round
def fsc_follow(context: SensorEvaluationContext) -> SkipReason:
    """Follows runs to their end and shows them here, and keeps the switches in step with `fsc pause`."""
    give_way()
    with stage("follow") as stages:
        repos = stages.follower.run()
        stages.diagnoser.run()
        stages.switches(context).keep_in_step()
        mirror = Mirror(runtime.ledger(), runtime.instance(context), Location(context))
        mirror.take_terminations()
        shown = mirror.catch_up()
    return SkipReason(f"Repos looked at: {repos}. Slots brought up to date: {shown}.")


@every_round
def fsc_health(context: SensorEvaluationContext) -> SkipReason:
    """Opens and closes incidents, sends their alerts, and keeps the asset checks current."""
    give_way()
    with stage("health") as stages:
        verdicts = stages.watch.run()
        stages.failed_jobs.note(runtime.instance(context))
        stages.checks.publish(runtime.instance(context), verdicts)
    return SkipReason(f"Unhealthy schedules: {sum(not each.healthy for each in verdicts.values())}.")
