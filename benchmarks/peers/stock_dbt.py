"""The environment of stock dagster-dbt, which has no build for our Python."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

ENVIRONMENT = Path(__file__).parents[2] / ".bench" / "dagster-dbt"
PYTHON = "3.11"
# So that both sides run the same Dagster and the same dbt.
_AS_OURS = ("dagster-webserver", "dbt-core", "dbt-core-experimental-parser", "dbt-duckdb", "duckdb")


def install() -> Path:
    """Return the folder of its programs."""
    requirements = ["dagster-dbt==0.29.27", *(f"{name}=={version(name)}" for name in _AS_OURS)]
    receipt, wanted = ENVIRONMENT / "installed.txt", "\n".join([PYTHON, *requirements])
    if not receipt.exists() or receipt.read_text() != wanted:
        uv = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"]
        subprocess.run([*uv, "venv", "--clear", "--no-project", "--python", PYTHON, ENVIRONMENT], check=True)
        options = ["--python", ENVIRONMENT, "--compile-bytecode"]
        subprocess.run([*uv, "pip", "install", *options, *requirements], check=True)
        receipt.write_text(wanted)
    return ENVIRONMENT / "bin"
