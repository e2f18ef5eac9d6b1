"""GitHub's REST API. The only package that imports PyGithub."""
