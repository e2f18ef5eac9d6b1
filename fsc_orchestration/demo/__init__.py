"""The demo that `fsc dev` runs when there is no fsc.toml."""
