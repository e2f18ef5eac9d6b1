"""Running Dagster for `fsc dev` and `fsc serve`: two code servers, the webserver and the daemon."""
