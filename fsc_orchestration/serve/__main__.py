"""`python -m fsc_orchestration.serve ROLE HOST PORT [--read-only]`, which `fsc dev` and `serve` turn into."""

import sys

from fsc_orchestration.config import current_config
from fsc_orchestration.serve.logs import formatted_output
from fsc_orchestration.serve.roles import Role

with formatted_output(current_config().env):
    from fsc_orchestration.serve.processes import serve

    serve(Role(sys.argv[1]), sys.argv[2], int(sys.argv[3]), read_only="--read-only" in sys.argv)
