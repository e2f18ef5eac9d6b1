"""What deploy/ ships, run as far as it can be without a container engine."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import free_port, start_server

CHECKOUT = Path(__file__).parents[2]
DEPLOY = CHECKOUT / "deploy"
PASSWORD = "open-sesame"
# Not the address that the tests' own requests come from.
PROXY_ADDRESS = "127.0.0.2" if sys.platform == "linux" else "127.0.0.1"


def program(name, how_to_get):
    places = os.pathsep.join([str(CHECKOUT / ".venv/tools/bin"), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=places) or pytest.skip(f"{name} is not installed: {how_to_get}")


def replaced(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


class Image:
    """The Dockerfile's files, install, variables and commands, with `root` for / and loopback for the port.

    Its Python borrows our dependencies, so pip checks them against the pins but downloads none.
    """

    def __init__(self, root):
        self.root, self.bin = root, root / "usr/local/bin"
        self._steps = re.findall(
            r"^([A-Z]+) (.*)", (DEPLOY / "Dockerfile").read_text().replace("\\\n", ""), re.M
        )
        pairs = (pair.split("=") for line in self.steps("ENV") for pair in shlex.split(line))
        self.env = {name: f"{root}{value}" if value.startswith("/") else value for name, value in pairs}

    def steps(self, kind):
        return [rest for name, rest in self._steps if name == kind]

    def build(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.bin.parent], check=True)
        [packages] = self.bin.parent.glob("lib/python*/site-packages")
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        (source := self.root / "src").mkdir()
        for *names, target in map(str.split, self.steps("COPY")):
            for path in (CHECKOUT / name for name in names):
                (shutil.copytree if path.is_dir() else shutil.copy)(path, source / target)
        [install] = [step for step in self.steps("RUN") if "pip install" in step]
        offline = f"{install} --quiet --no-index --no-build-isolation --disable-pip-version-check"
        subprocess.run(offline, shell=True, check=True, cwd=source, env={"PATH": str(self.bin)})
        shutil.rmtree(source)

    def command(self, kind, port):
        [line] = self.steps(kind)
        name, *words = json.loads(
            line[line.index("[") :].replace("0.0.0.0", "127.0.0.1").replace("3000", str(port))
        )
        return [self.bin / name, *words]


@contextmanager
def nginx(folder, upstream_port, users):
    """Serve deploy/nginx.conf with its three marked lines changed, and give its address."""
    executable, port = program("nginx", "apt-get install nginx"), free_port()
    folder.mkdir()
    hashed = subprocess.check_output(
        [program("openssl", "apt-get install openssl"), "passwd", "-apr1", PASSWORD]
    )
    (folder / "htpasswd").write_bytes(b"".join(user.encode() + b":" + hashed for user in users))
    changes = {
        "listen 8080": f"listen 127.0.0.1:{port}",
        "/run/secrets/htpasswd": folder / "htpasswd",
        "fsc:3000": f"127.0.0.1:{upstream_port}",
    }
    (folder / "site.conf").write_text(replaced((DEPLOY / "nginx.conf").read_text(), changes))
    scratch = "".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}"
        f" http {{ access_log off; {scratch} proxy_bind {PROXY_ADDRESS}; include site.conf; }}"
    )
    command = [executable, "-p", folder, "-c", "nginx.conf"]
    process = start_server(command, folder, lambda: socket.create_connection(("127.0.0.1", port)))
    try:
        yield f"127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
