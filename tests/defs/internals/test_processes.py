import time

from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    ScheduleInstigatorData,
    SensorInstigatorData,
    TickData,
    TickStatus,
)

from fsc_orchestration.defs.internals.processes import clear_future_times

ORIGIN = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("scheduler"), "__repository__")


def test_times_from_a_clock_that_ran_ahead_become_now_and_nothing_else_changes(stock_instance):
    instance, now = stock_instance, float(int(time.time()))
    yesterday, tomorrow = now - 86_400, now + 86_400
    ids = {}
    for name, kind, data in [
        ("sensor", InstigatorType.SENSOR, SensorInstigatorData(tomorrow, None, 1, "cursor", tomorrow)),
        ("schedule", InstigatorType.SCHEDULE, ScheduleInstigatorData("0 * * * *", yesterday, tomorrow)),
    ]:
        state = InstigatorState(ORIGIN.get_instigator_origin(name), kind, InstigatorStatus.STOPPED, data)
        instance.add_instigator_state(state)
        origin_id, selector_id = ids[name] = state.instigator_origin_id, state.selector_id
        for at in (yesterday, tomorrow):
            instance.create_tick(
                TickData(origin_id, name, kind, TickStatus.SKIPPED, at, selector_id=selector_id)
            )

    clear_future_times(instance, now)

    sensor, schedule = (instance.get_instigator_state(*ids[name]) for name in ids)
    assert sensor.instigator_data == SensorInstigatorData(now, None, 1, "cursor", now)
    assert schedule.instigator_data == ScheduleInstigatorData("0 * * * *", yesterday, now)
    assert {sensor.status, schedule.status} == {InstigatorStatus.STOPPED}
    for name in ids:
        assert [tick.timestamp for tick in instance.get_ticks(*ids[name])] == [now, yesterday]
