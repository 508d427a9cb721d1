"""The one error that is shown to users without a traceback."""


class UserError(Exception):
    """A mistake that the user can put right. The message names the cause and the fix, in a line or two."""
