"""From the CSV to a request: planning slots, deciding on them, and sending them."""
