"""The `kerasish` command. Results go to standard output, and all else to standard error."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from kerasish.cli.arguments import parser

__all__ = ["main"]


def _say(kind: str, message: Any) -> None:
    print(f"kerasish: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ImportError | OSError | TypeError | ValueError):
        return str(error)
    return f"{type(error).__name__}: {error} (Use --traceback to see where.)"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on these arguments, by default the process's own. Returns the exit status."""
    args = parser().parse_args(argv)
    from kerasish.cli import commands  # Only now, so that --help is quick.

    out = sys.stdout
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(encoding=None if out.isatty() else "utf-8", errors="replace")
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            getattr(commands, args.command)(args, out)
        out.flush()
    except BrokenPipeError:  # The reader, such as `head`, has had enough. Python must not flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
        return 141
    except KeyboardInterrupt:
        _say("error", "interrupted.")
        return 130
    except Exception as error:
        if args.traceback:
            raise
        _say("error", _reason(error))
        return 1
    return 0
