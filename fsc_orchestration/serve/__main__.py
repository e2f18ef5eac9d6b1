"""Entry point. Its arguments are the webserver's: `--host`, `--port` and `--read-only`."""

import sys

from fsc_orchestration.serve.processes import host

host(sys.argv[1:])
