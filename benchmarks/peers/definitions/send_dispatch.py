"""The work that both peers do. It uses the standard library, so that neither pays for importing a client."""

import json
import os
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

WORKFLOWS = os.environ["BENCH_WORKFLOWS"].split()


def send_dispatch(workflow: str) -> None:
    path = f"/repos/{os.environ['BENCH_REPO']}/actions/workflows/{workflow}.yml/dispatches"
    headers = {"authorization": "Bearer bench", "content-type": "application/json"}
    with closing(HTTPConnection(urlsplit(os.environ["GITHUB_API_URL"]).netloc, timeout=30)) as github:
        github.request("POST", path, json.dumps({"ref": "main"}), headers)
        if (status := github.getresponse().status) >= 300:
            raise RuntimeError(f"The dispatch of {workflow} was answered with {status}.")
