"""The `scheduler` code location: a job and a switch for each workflow, and the sensors that run them."""
