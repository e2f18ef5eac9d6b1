"""How everything stands at one instant, for whatever shows health: commands, metrics and the warehouse."""

from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.health.cache import HealthCache
from fsc_orchestration.health.model import RANK
from fsc_orchestration.health.schedule_checks import ScheduleHealth
from fsc_orchestration.health.system_checks import (
    Sensor,
    describe_csv_errors,
    is_dispatching,
    is_unfetched,
    read_sensors,
)
from fsc_orchestration.ledger import incidents, outbox, planned, slots, system_state
from fsc_orchestration.ledger.incidents import Incident
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.ledger.outbox import Backlog, Event
from fsc_orchestration.ledger.pauses import Switch
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.times import format_instant

__all__ = ["Report", "ScheduleHealth", "is_backed_up", "report"]

_DELIVERED_WITHIN = timedelta(minutes=1)


class Report(Struct, frozen=True, kw_only=True):
    at: datetime
    schedules: list[ScheduleHealth]
    """Worst first."""
    sensors: list[Sensor]
    incidents: list[Incident]
    backlog: Backlog
    open_slots: list[Slot]
    """Oldest first."""
    backfills: list[planned.Progress] = []
    planned_pauses: list[Switch] = []
    """Soonest first."""
    csv_problems: dict[str, tuple[Problem, ...]]
    """By repo, as last read."""

    @property
    def problems(self) -> list[str]:
        """What is wrong beyond any one schedule."""
        quiet = [sensor for sensor in self.sensors if sensor.is_quiet]
        if len(quiet) > 1 and not any(sensor.beat.error for sensor in quiet) and self._all_ticks_stopped():
            last = max(filter(None, (sensor.beat.worked_at for sensor in self.sensors)), default=None)
            state = f"has been quiet since {format_instant(last)}" if last else "has never run"
            found = [f"The scheduler {state}. Start it with `fsc serve` or `fsc dev`."]
        else:
            found = [sensor.complaint for sensor in quiet]
        # Sensors and CSVs are shown as they are now, in place of their incidents, which lag behind.
        unfetched = {repo for repo, problems in self.csv_problems.items() if is_unfetched(problems)}
        for repo, problems in self.csv_problems.items():
            if repo not in unfetched and (errors := describe_csv_errors(repo, problems)):
                found.append(errors)
        for each in self.incidents:
            is_read_csv = each.kind == "csv" and each.repo and each.repo not in unfetched
            if not (each.workflow or each.kind == "sensor" or is_read_csv):
                found.append(f"{each.title}\n{each.detail}")
        if self.backlog.oldest and is_backed_up(self.backlog, self.at):
            found.append(
                f"Alerts have been waiting for a sink since {format_instant(self.backlog.oldest)}"
                f" ({self.backlog.count} in the outbox). Check the alert URLs."
            )
        return found

    @property
    def healthy(self) -> bool:
        return not self.problems and all(schedule.healthy for schedule in self.schedules)

    @property
    def scheduler_is_up(self) -> bool:
        return is_dispatching(self.sensors)

    def _all_ticks_stopped(self) -> bool:
        return all(sensor.is_quiet for sensor in self.sensors if sensor.name != "reload")


def report(db: Connection, now: datetime, health_cache: HealthCache | None = None) -> Report:
    """With a `health_cache` that is kept between calls, only what has changed is read."""
    health_cache = health_cache or HealthCache()
    health_cache.refresh(db, now)
    return Report(
        at=now,
        schedules=sorted(
            health_cache.verdicts.values(), key=lambda verdict: (RANK[verdict.condition], verdict.key)
        ),
        sensors=read_sensors(db, now),
        incidents=[
            each for each in incidents.still_open(db) if each.notified_at and each.kind != Event.NOTICE
        ],
        open_slots=slots.in_states(db),
        backfills=planned.backfills(db),
        planned_pauses=[pause.switch for pause in health_cache.pauses.planned(now)],
        backlog=outbox.backlog(db),
        csv_problems=system_state.row_problems(db),
    )


def is_backed_up(backlog: Backlog, now: datetime) -> bool:
    return backlog.oldest is not None and now - backlog.oldest > _DELIVERED_WITHIN
