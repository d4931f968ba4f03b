class UserError(Exception):
    """A fault that the user can fix. Its message names the cause, and is shown with no traceback."""
