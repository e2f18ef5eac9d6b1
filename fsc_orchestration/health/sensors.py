"""Whether our own sensors are doing their work."""

from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.ledger import facts
from fsc_orchestration.ledger.facts import Beat
from fsc_orchestration.times import format_instant

# A long tick leaves up to 50 s between two beats, and reloading beats least often.
QUIET_AFTER = {
    "dispatch": timedelta(minutes=2),
    "follow": timedelta(minutes=2),
    "health": timedelta(minutes=2),
    "reload": timedelta(minutes=5),
}


class Sensor(Struct, frozen=True):
    name: str
    beat: Beat
    is_quiet: bool

    @property
    def complaint(self) -> str:
        worked_at = self.beat.worked_at
        last = f"last worked at {format_instant(worked_at)}" if worked_at else "has never worked"
        why = self.beat.error or "Check that the scheduler is running, and that the sensor is on in Dagster."
        return f"The {self.name} sensor {last}. {why}"


def read_sensors(db: Connection, now: datetime) -> list[Sensor]:
    beats = {name: facts.beat(name).get(db) for name in QUIET_AFTER}
    return [
        Sensor(name, beat, beat.worked_at is None or abs(now - beat.worked_at) > QUIET_AFTER[name])
        for name, beat in beats.items()
    ]
