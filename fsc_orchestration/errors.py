"""The one error that is shown to people without a traceback."""


class UserError(Exception):
    """Something a person can mend. The message says where, what and how."""
