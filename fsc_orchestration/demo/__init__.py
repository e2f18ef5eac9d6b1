"""The loopback GitHub that the demo, the tests and the benchmarks share."""
