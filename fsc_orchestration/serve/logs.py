"""What the service writes: plain text or, with FSC_LOG_FORMAT=json, one JSON object a line.

The JSON is made from what reaches the output, since Dagster's workers, gRPC and a crashing interpreter
write there without asking any logger of ours.
"""

import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Thread

import msgspec

from fsc_orchestration.errors import UserError
from fsc_orchestration.text import hide_secrets, without_terminal_codes
from fsc_orchestration.times import utc_now

# How Dagster begins a record. `say` and uvicorn are made to begin theirs alike.
_HEADING = re.compile(r"^\d{4}-\d\d-\d\d [\d:,]+(?: [+-]\d{4})? - (\S+) - ([A-Z]+) - ", re.MULTILINE)
LOG_FORMAT = "%(asctime)s - %(name)s - %(levelname)s - %(message)s"
_LONGEST_LINE = 1_000_000
_DRAINS_WITHIN_SECONDS = 1


def wants_json() -> bool:
    if (asked := os.environ.get("FSC_LOG_FORMAT") or "text") not in {"text", "json"}:
        raise UserError("FSC_LOG_FORMAT is text or json.")
    return asked == "json"


def say(text: str, level: str = "INFO") -> None:
    heading = f"{utc_now():%F %T} - fsc - {level} - " if wants_json() else ""
    with suppress(OSError):  # Our terminal may be gone, or the log's disk full.
        print(f"{heading}{text}\n", end="", file=sys.stderr, flush=True)


@contextmanager
def formatted_output(env: Mapping[str, str]) -> Iterator[None]:
    """If JSON is asked for, convert what this process and its children write, and hide `env`'s secrets."""
    if not wants_json():
        yield
        return
    (source, sink), stdout, stderr = os.pipe(), os.dup(1), os.dup(2)
    os.dup2(sink, 1)
    os.dup2(sink, 2)
    os.close(sink)
    (relay := Thread(target=_relay, args=(source, stdout, env), daemon=True)).start()
    try:
        yield
    except Exception as error:
        say(str(error) if isinstance(error, UserError) else traceback.format_exc(), "ERROR")
        raise SystemExit(1) from None
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        relay.join(_DRAINS_WITHIN_SECONDS)


def as_json_lines(output: str, env: Mapping[str, str]) -> Iterator[bytes]:
    """A record keeps the lines that follow its heading, such as a traceback."""
    parts = ["output", "WARNING", *_HEADING.split(without_terminal_codes(output))]
    for logger, level, message in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if message := hide_secrets(message, env).strip():
            record = {"time": utc_now(), "level": level.lower(), "logger": logger, "message": message}
            yield msgspec.json.encode(record) + b"\n"


def _relay(source: int, target: int, env: Mapping[str, str]) -> None:
    rest, has_more = b"", True
    while has_more:
        has_more = bool(chunk := os.read(source, _LONGEST_LINE))
        # Half a line waits for its end, or half a secret would be shown.
        ready, _, rest = (rest + chunk).rpartition(b"\n")
        if not has_more or len(rest) > _LONGEST_LINE:
            ready, rest = ready + b"\n" + rest, b""
        with suppress(OSError), open(target, "wb", closefd=False) as log:
            log.writelines(as_json_lines(ready.decode(errors="replace"), env))
