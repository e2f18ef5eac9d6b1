"""Trends over a period, for the terminal and as one HTML file."""
