"""Whether this `fsc serve`'s own sensors work. The ledger's heartbeats may be another scheduler's."""

import os
import time
from contextlib import suppress
from pathlib import Path

from fsc_orchestration.health.system_checks import QUIET_AFTER

TICKS_FOLDER_VARIABLE = "FSC_TICKS_FOLDER"


def note_tick(stage: str, *, worked: bool) -> None:
    if folder := os.environ.get(TICKS_FOLDER_VARIABLE):
        file = Path(folder, f"{stage}.tick")
        with suppress(OSError):  # The probe then turns red, which must not also fail the tick.
            file.touch() if worked else file.unlink()


def idle_stages(folder: Path) -> list[str]:
    """Name those whose latest tick failed, or is too long ago, or has yet to come."""

    def works(stage: str) -> bool:
        with suppress(OSError):
            age = time.time() - (folder / f"{stage}.tick").stat().st_mtime
            return abs(age) <= QUIET_AFTER[stage].total_seconds()
        return False

    return [stage for stage in QUIET_AFTER if not works(stage)]
