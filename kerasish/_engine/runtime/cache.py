"""Machine code on disk, so that each kernel is compiled once on a machine.

An entry is named by a hash of everything that shaped it, and starts with a hash of its contents. It
appears by an atomic rename. So processes need no lock, a damaged entry is simply built again, and
without a usable folder kernels are compiled anew in each process.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path

_SUFFIX = ".kernel"


def folder() -> Path:
    """`KERASISH_CACHE_DIR`, or else our part of the user's cache folder."""
    if chosen := os.environ.get("KERASISH_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or ("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    return Path(os.path.expanduser(base), "kerasish")


def _is_ours(status: os.stat_result) -> bool:
    """Entries are code that we run, so nobody but this user or root may have written them."""
    return sys.platform == "win32" or (status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022)


def read(key: str) -> bytes | None:
    try:
        with open(folder() / (key + _SUFFIX), "rb") as file:
            data = file.read() if _is_ours(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    return data[32:] if hashlib.sha256(key.encode() + data[32:]).digest() == data[:32] else None


def write(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=folder(), suffix=".partial")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(hashlib.sha256(key.encode() + code).digest() + code)
            os.replace(temporary, folder() / (key + _SUFFIX))
        except OSError:
            os.unlink(temporary)


def entries() -> list[Path]:
    return sorted(folder().glob("*" + _SUFFIX))
