"""Decide, send, settle unclear replies, and follow runs to their end."""
