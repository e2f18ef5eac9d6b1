"""The four processes, and the order in which they come up."""

import json
import math
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.internals.processes import run_code_server, run_daemon, run_webserver
from fsc_orchestration.serve.dagster_home import make_dagster_home
from fsc_orchestration.serve.supervisor import supervise

# How long the others wait for each location. A slow manifest must not hold up dispatching.
_LOCATIONS = {"scheduler": math.inf, "dbt": 10}


def host(webserver_options: Sequence[str]) -> None:
    make_dagster_home(runtime.settings())
    # Only this user can open the folder, so only this user can reach the code servers.
    folder = Path(tempfile.mkdtemp(prefix="fsc-"))
    workspace = folder / "workspace.yaml"
    servers = [{"grpc_server": {"socket": str(folder / name), "location_name": name}} for name in _LOCATIONS]
    workspace.write_text(json.dumps({"load_from": servers}))
    mains: dict[str, Callable[[], None]] = {
        f"{name} code server": partial(
            run_code_server, f"fsc_orchestration.defs.{name}.definitions", name, folder / name
        )
        for name in _LOCATIONS
    }
    mains["daemon"] = partial(_once_loaded, folder, partial(run_daemon, workspace))
    mains["webserver"] = partial(_once_loaded, folder, partial(run_webserver, workspace, webserver_options))
    supervise(mains, partial(shutil.rmtree, folder, ignore_errors=True))


def _once_loaded(folder: Path, main: Callable[[], None]) -> None:
    began = time.monotonic()
    for name, patience in _LOCATIONS.items():
        while not (folder / name).exists() and time.monotonic() - began < patience:
            time.sleep(0.05)
    main()
