"""Progress reporting and cancellation, through one callback."""

from collections.abc import Callable

# Called, from any thread, with the fraction done (0 to 1) and a status text. It cancels by raising `Cancelled`.
type ProgressCallback = Callable[[float, str], None]


def ignore_progress(fraction: float, status_text: str) -> None:
    """Do nothing with `fraction` and `status_text`. This is the default `ProgressCallback`."""


def scale_progress(
    progress: ProgressCallback, start: float, end: float, status_text: str | None = None
) -> ProgressCallback:
    """Return a callback for one step, which maps its fractions onto the range `start` to `end` of `progress`.

    If `status_text` is given, it replaces the step's own.
    """
    return lambda fraction, step_text: progress(start + fraction * (end - start), status_text or step_text)
