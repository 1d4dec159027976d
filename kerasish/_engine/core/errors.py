"""The errors and warnings of our own, and how they find the user's line."""

import os
import sys
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


class KerasishWarning(UserWarning):
    """The category of every warning that kerasish gives."""


class TracingError(TypeError):
    """Python asked for a value that does not exist while a function is being traced."""

    layer: str | None = None
    """The innermost layer whose `call` was running."""


class UnknownSizeError(TracingError):
    """Python asked for the value of a size that is `None` in the model's input."""


def _user_frame() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None:
        filename = frame.f_code.co_filename
        if not filename.startswith(_PACKAGE) and not filename.endswith("contextlib.py"):
            break
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_line() -> str:
    """`file:line` of the innermost frame that is not ours."""
    frame, _ = _user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn(message: str) -> None:
    """Give a `KerasishWarning` that points at the user's line."""
    warnings.warn(message, KerasishWarning, stacklevel=_user_frame()[1])
