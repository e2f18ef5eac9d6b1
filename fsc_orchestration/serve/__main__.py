"""`python -m fsc_orchestration.serve HOST PORT [--read-only]`, which `fsc dev` and `fsc serve` turn into."""

import sys

from fsc_orchestration.serve.processes import serve

serve(sys.argv[1], int(sys.argv[2]), read_only="--read-only" in sys.argv)
