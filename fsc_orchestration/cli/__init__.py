"""The fsc command."""
