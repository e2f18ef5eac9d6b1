"""A package hub and a private git host, on loopback."""

import base64
import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.dbt.manifests import write_files

TOKEN = "a-private-deploy-value"


def package(name, folder=""):
    return {
        f"{folder}dbt_project.yml": f"name: {name}\nversion: 1.0.0\n",
        f"{folder}models/from_{name}.sql": "select 1",
    }


def git_repo(folder, files):
    write_files(folder, files)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    return folder


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        return self._git() if self.path.startswith("/private") else super().do_GET()

    def do_POST(self):
        self._git()

    def _git(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(f'{TOKEN}:'.encode()).decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
            return
        path, _, query = self.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.check_output(["git", "http-backend"], input=body, env=os.environ | env)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    def log_message(self, *details):
        pass


@contextmanager
def serve_packages(folder):
    """Serve the hub package acme/hub, and the repo at `folder`/private to whoever has the token."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=str(folder))) as server:
        host = f"127.0.0.1:{server.server_port}"
        write_files(folder / "hub-1.0.0", package("hub"))
        shutil.make_archive(folder / "hub", "gztar", folder, "hub-1.0.0")
        release = {"name": "hub", "packages": [], "downloads": {"tarball": f"http://{host}/hub.tar.gz"}}
        listing = {"name": "hub", "versions": {"1.0.0": release}}
        write_files(
            folder, {"api/v1/index.json": '["acme/hub"]', "api/v1/acme/hub.json": json.dumps(listing)}
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield host
        finally:
            server.shutdown()
