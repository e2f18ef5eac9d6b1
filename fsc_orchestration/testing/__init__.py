"""Fake outside services for the demo, the tests and the benchmarks. Production code imports none."""
