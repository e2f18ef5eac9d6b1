"""Taking turns at a DuckDB file, which only one process at a time may open for writing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


@contextmanager
def duckdb_turn(path: Path) -> Iterator[None]:
    """Wait for the file and hold it. The turn ends with its holder, so a crash leaves nothing locked."""
    file = path.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f"{file.name}.lock")):
        yield
