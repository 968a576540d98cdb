"""Exception and warning types."""


class InputError(ValueError):
    """Invalid data or settings that the user can correct.

    Args:
        message: Names the offending parameter, column or value, and how to correct it.
        code: A snake_case identifier of the cause, such as `"column_not_found"`. Compare this, never `message`.
    """

    def __init__(self, message: str = "", *, code: str = "invalid_input") -> None:
        super().__init__(message)
        self.code = code


class Cancelled(Exception):
    """Raised by a progress callback to cancel the computation that called it."""


class ConvergenceWarning(RuntimeWarning):
    """A fit on the regularization path did not reach its tolerance."""
