"""Telling which job a run's worker is loading the definitions for."""

import traceback

from dagster._core.definitions.reconstruct import ReconstructableJob


def job_being_loaded() -> str | None:
    """None: all the definitions are wanted. Dagster tells a loader nothing, but its caller knows."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next((caller.job_name for caller in callers if isinstance(caller, ReconstructableJob)), None)
