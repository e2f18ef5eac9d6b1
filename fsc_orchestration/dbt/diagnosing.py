"""Diagnosing failed runs as they end, off the follower's thread."""

from concurrent.futures import ThreadPoolExecutor, wait

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.diagnosis import diagnose
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import Slot, State

_BATCH = 5_000
_WAIT_SECONDS = 2


class Diagnoser:
    def __init__(self, ledger: Ledger, config: Config, github: GitHub) -> None:
        self._ledger, self._config, self._github = ledger, config, github
        self._pool = ThreadPoolExecutor(4, "diagnose")
        # Earlier failures have been told already, with a diagnosis or without.
        with ledger.read() as db:
            self._revision = slots.last_revision(db)

    def run(self) -> None:
        with self._ledger.read() as db:
            changed = slots.changed_since(db, self._revision, _BATCH)
        self._revision = changed[-1].revision if changed else self._revision
        failed = (s for s in changed if s.state is State.FAILED and s.diagnosis is None and not s.is_native)
        done, _ = wait([self._pool.submit(self._diagnose, slot) for slot in failed], _WAIT_SECONDS)
        for future in done:
            future.result()

    def _diagnose(self, slot: Slot) -> None:
        diagnosis = diagnose(self._config, self._github, slot)
        with self._ledger.write() as db:
            for current in slots.by_ids(db, [slot.id]):
                if current.attempt == slot.attempt:
                    reason = (
                        f"Its job never started. {diagnosis.error}"
                        if diagnosis.never_started
                        else current.reason
                    )
                    slots.change(db, current, diagnosis=diagnosis, reason=reason)
