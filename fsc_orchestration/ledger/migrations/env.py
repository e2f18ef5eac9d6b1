"""Runs the migrations inside the transaction that `upgrade` was given."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
