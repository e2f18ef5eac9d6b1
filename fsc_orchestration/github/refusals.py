"""What to do about each of GitHub's refusals. Its wording is no contract, so the status has the last word."""

_BY_WORDING = {
    "disabled workflow": "Enable the workflow on GitHub, or set enabled to false in its row.",
    "'workflow_dispatch' trigger": "Add workflow_dispatch under `on:` in the workflow file.",
    "no ref found": "Name a branch or tag that exists in the row's ref column.",
    "required input": "Give the input in the row's inputs column.",
    "unexpected inputs": "Declare the input in the workflow file, or take it out of the row.",
    "allowed values": "Give the input one of the values that the workflow file allows.",
}
_BY_STATUS = {
    401: "Replace GITHUB_TOKEN, or the App's key, and restart.",
    403: "Give the token or App write access to Actions in this repo.",
    404: "Check that the workflow file is on the default branch, and that the token can see the repo.",
}
_OTHERWISE = "`fsc check --github` may tell more."


def explain(status: int, message: str) -> str:
    fixes = (fix for wording, fix in _BY_WORDING.items() if wording in message.lower())
    return f"{message} {next(fixes, _BY_STATUS.get(status, _OTHERWISE))}"
