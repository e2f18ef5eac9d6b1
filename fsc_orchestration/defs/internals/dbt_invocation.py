"""dagster-dbt's event stream, on a process that we start.

`DbtCliResource.cli` would first run `dbt --version`, which goes online, and open the warehouse itself.
"""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any


def read_events(
    process: subprocess.Popen[bytes], target: Path
) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    # Imported in the run's worker alone: it brings much of dbt with it.
    from dagster_dbt import DagsterDbtTranslator, DbtCliInvocation
    from packaging.version import Version

    events = DbtCliInvocation(
        process=process,
        manifest={},
        dagster_dbt_translator=DagsterDbtTranslator(),
        project_dir=target,
        target_path=target,
        raise_on_error=False,
        cli_version=Version("1"),  # It only tells dbt Core from Fusion.
    ).stream_raw_events()
    while True:
        # It prints whatever dbt says. The caller does that, once the secrets are out.
        with redirect_stdout(StringIO()) as printed:
            event = next(events, None)
        yield printed.getvalue(), event.raw_event if event else None
        if event is None:
            return
