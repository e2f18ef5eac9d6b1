"""The health loop: judge, keep incidents in step, deliver their alerts, and ping the heartbeat."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.alerts.delivery import AlertSender, Heartbeat
from fsc_orchestration.alerts.incidents import GATHER_FOR, reconcile, record, redacted
from fsc_orchestration.alerts.messages import schedule_findings
from fsc_orchestration.alerts.sinks import all_sinks
from fsc_orchestration.config import Config
from fsc_orchestration.github.rate_limit import read_api_statuses, read_denials
from fsc_orchestration.health import model_checks, silent_changes, system_checks
from fsc_orchestration.health.cache import HealthCache
from fsc_orchestration.health.github_checks import GitHubChecks
from fsc_orchestration.health.model import ACCESS, CATCHING_UP, GITHUB, Condition, Finding
from fsc_orchestration.health.report import is_backed_up
from fsc_orchestration.health.schedule_checks import ScheduleHealth
from fsc_orchestration.health.system_checks import Sensor, read_sensors, update_uptime
from fsc_orchestration.ledger import incidents, outbox, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.rewind import is_ahead
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import utc_now


class Monitor:
    """Runs the health checks. It only caches the ledger, so several may run at once, or restart."""

    def __init__(
        self,
        ledger: Ledger,
        config: Config,
        clock: Callable[[], datetime] = utc_now,
        *,
        pool: Executor | None = None,
    ) -> None:
        self._ledger, self._config, self._clock = ledger, config, clock
        pool = pool or ThreadPoolExecutor(len(all_sinks(config)) + 1, "alerts")
        self._health, self._models = HealthCache(), model_checks.ModelCache()
        self._redacted: dict[Finding, Finding] = {}
        self._clock_doubted_at: datetime | None = None
        self.is_gathering = False
        """A failure has an incident, whose alert is being held for a moment."""
        self._sender = AlertSender(ledger, config, clock, pool)
        self._heartbeat = Heartbeat(config, pool)

    def run(self) -> Mapping[Key, ScheduleHealth]:
        """Do one tick, and give every schedule's verdict. An unchanged verdict is mostly the same object."""
        with self._ledger.turn("health") as is_ours, self._ledger.read() as db:
            now = self._clock()
            if is_ahead(db, now):
                self.is_gathering = False
                self._clock_doubted_at = min(self._clock_doubted_at or now, now)
            else:
                self._clock_doubted_at = None
                self._health.refresh(db, now)
            if not is_ours:
                return self._health.verdicts
            sensors = read_sensors(db, now)
            if self._clock_doubted_at:
                findings = self._keep_sensor_incidents(db, sensors, now - self._clock_doubted_at, now)
            else:
                findings = self._keep_incidents(db, sensors, now)
            backlog = outbox.backlog(db)
        self._sender.run(backlog)
        is_delivering = not self._sender.is_failing and not is_backed_up(backlog, now)
        if is_delivering and _is_working(sensors, findings):
            self._heartbeat.ping(now)
        return self._health.verdicts

    def _keep_incidents(self, db: Connection, sensors: Sequence[Sensor], now: datetime) -> list[Finding]:
        verdicts, last_uptime = self._health.verdicts, system_state.uptime(db)
        uptime, downtime = update_uptime(db, last_uptime, self._health, now)
        findings = self._findings(db, sensors, now - uptime.awake_since, now) + (
            [downtime] if downtime else []
        )
        # Redacting takes a look at every variable, so it is done only for a finding that is new.
        self._redacted = {each: self._redacted.get(each) or redacted(each, self._config) for each in findings}
        findings = list(self._redacted.values())
        known = incidents.still_open(db)
        changes = reconcile(known, findings, verdicts, self._config.alerts.remind_every, now)
        new = [each.kind for each in changes.opened]
        new += [i.kind for i in known if i.notified_at is None and now - i.opened_at <= GATHER_FOR]
        self.is_gathering = Condition.FAILED in new
        if changes or uptime != last_uptime:
            with self._ledger.write() as writer:
                record(writer, changes, verdicts, self._config, now)
                system_state.save_uptime(writer, uptime)
        return findings

    def _keep_sensor_incidents(
        self, db: Connection, sensors: Sequence[Sensor], doubted_for: timedelta, now: datetime
    ) -> list[Finding]:
        """While the ledger is ahead of the clock, any other verdict would be of the wrong time."""
        found = system_checks.sensor_findings(sensors, doubted_for, now)
        findings = [redacted(each, self._config) for each in found]
        known = [incident for incident in incidents.still_open(db) if incident.kind == "sensor"]
        if changes := reconcile(known, findings, {}, self._config.alerts.remind_every, now):
            with self._ledger.write() as writer:
                record(writer, changes, {}, self._config, now)
        return findings

    def _findings(
        self, db: Connection, sensors: Sequence[Sensor], awake_for: timedelta, now: datetime
    ) -> list[Finding]:
        verdicts, outages, problems = (
            self._health.verdicts.values(),
            self._health.outages,
            system_state.row_problems(db),
        )
        unread = [
            each for found in problems.values() for each in found if each.file == system_state.UNREACHABLE
        ]
        github = GitHubChecks(
            verdicts, self._config.github, read_api_statuses(db), read_denials(db), unread, outages, now
        )

        def is_blind(repo: str) -> bool:
            return github.is_out(repo) or outages.of(repo).cover(now) or awake_for < CATCHING_UP

        known_pauses = self._health.pauses
        self._models.refresh(db, now)
        wants_warnings = {repo.name for repo in self._config.repos if repo.alert_on_warnings}
        return [
            *github.findings(),
            *system_checks.sensor_findings(sensors, awake_for, now),
            *system_checks.csv_findings(problems, now, github_is_out=github.is_out),
            *system_checks.manifest_findings(system_state.manifest_problems(db), now),
            *system_checks.job_findings(system_state.failed_jobs(db), now),
            *silent_changes.duplicate_findings(verdicts),
            *schedule_findings(verdicts, self._config, is_blind=is_blind),
            *model_checks.overdue_findings(
                self._models.troubled, self._health.verdicts, now, is_blind=is_blind
            ),
            *model_checks.warning_findings(self._models.troubled, wants_warnings),
            *silent_changes.backfill_findings(self._health.failed_backfills.values()),
            *silent_changes.pause_findings(verdicts, now),
            *silent_changes.vanished_findings(stored_schedules.removed(db, now), known_pauses, now),
            *silent_changes.switched_off_findings(verdicts, known_pauses, now),
            *silent_changes.switched_on_findings(verdicts, known_pauses, now),
            *silent_changes.overridden_findings(
                known_pauses, [repo.name for repo in self._config.repos], now
            ),
        ]


def _is_working(sensors: Sequence[Sensor], findings: Sequence[Finding]) -> bool:
    vital = (sensor for sensor in sensors if sensor.name in {"dispatch", "follow"})
    is_beating = not any(sensor.is_quiet or sensor.beat.error for sensor in vital)
    return is_beating and not any(
        finding.subject.partition(" ")[0] in {GITHUB, ACCESS} for finding in findings
    )
