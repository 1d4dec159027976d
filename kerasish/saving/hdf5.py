"""HDF5 files as plain tables of arrays and attributes, read without following anything out of the file."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from kerasish.saving import limits

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FILTERS = {1, 2, 3, 32000}  # Deflate, shuffle, checksum and LZF. Any other would make HDF5 look for a plugin.


def is_hdf5(file: IO[bytes]) -> bool:
    """Whether the signature is at the start, or after a user block."""
    for offset in (0, 512, 1024, 2048, 4096):
        file.seek(offset)
        if file.read(8) == _SIGNATURE:
            return True
    return False


def text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class Contents:
    """The groups and datasets of a file, by path. A dataset is read only when NumPy asks for it."""

    def __init__(self) -> None:
        self.groups: dict[str, Any] = {}
        self.datasets: dict[str, Any] = {}

    @property
    def elements(self) -> int:
        return sum(math.prod(dataset.shape) for dataset in self.datasets.values())

    def attribute(self, path: str, name: str) -> Any:
        """An attribute of a group, or `None`."""
        return self.groups[path].attrs.get(name) if path in self.groups else None

    def index(self, root: Any, file_size: int) -> None:
        import h5py

        self.groups[""], pending, seen, stored = root, [("", root)], {root.id}, 0
        while pending:
            prefix, group = pending.pop()
            for name in group:
                path = prefix + name.replace("\\", "/")  # Keras 2 on Windows joined names with backslashes.
                if group.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
                    raise ValueError(f"{path} is a link to another place. Links are never followed.")
                member = group[name]
                if member.id in seen:
                    raise ValueError(f"{path} is a second link to one object. Links are never followed.")
                seen.add(member.id)
                if len(seen) > limits.MAX_OBJECTS or path.count("/") > limits.MAX_NESTING:
                    raise ValueError(f"It is beyond the limit of {limits.MAX_OBJECTS:,} objects, or too deeply nested.")
                if isinstance(member, h5py.Group):
                    self.groups[path] = member
                    pending.append((path + "/", member))
                elif isinstance(member, h5py.Dataset):
                    stored += _stored_bytes(path, member)
                    self.datasets[path] = member
        if stored > file_size:
            raise ValueError(f"Its arrays claim {stored:,} bytes, in a file of {file_size:,}.")


def _stored_bytes(path: str, dataset: Any) -> int:
    import h5py

    settings = dataset.id.get_create_plist()
    if settings.get_layout() == h5py.h5d.VIRTUAL or settings.get_external_count():
        raise ValueError(f"{path} keeps its data in another file. Other files are never read.")
    filters = {settings.get_filter(number)[0] for number in range(settings.get_nfilters())}
    if filters - _FILTERS:
        raise ValueError(f"{path} is compressed by a plugin, and plugins are never loaded.")
    if dataset.shape is None:
        raise ValueError(f"{path} has no shape.")
    stored, size = dataset.id.get_storage_size(), dataset.id.get_type().get_size()
    declared = max(math.prod(dataset.shape), math.prod(dataset.chunks or ()) if filters and stored else 0) * size
    if declared > stored * (limits.MAX_EXPANSION if filters else 1):
        raise ValueError(f"{path} declares shape {dataset.shape}, but holds only {stored:,} bytes.")
    return stored


def read(dataset: Any) -> Any:
    """A dataset's values. An array passes through."""
    if isinstance(dataset, np.ndarray):
        return dataset
    values = dataset[()]
    if dataset.dtype.kind == "V" and text(dataset.attrs.get("dtype")) == "bfloat16":
        return (np.asarray(values).view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values


def holds_numbers(dataset: Any) -> bool:
    return dataset.dtype.kind in "biuf" or (
        dataset.dtype.kind == "V" and dataset.dtype.itemsize == 2 and text(dataset.attrs.get("dtype")) == "bfloat16"
    )


@contextmanager
def opened(file: IO[bytes]) -> Iterator[Contents]:
    """The contents of an open file. Through a Python file, HDF5 takes no lock, which some file systems lack."""
    import h5py

    contents, size = Contents(), file.seek(0, os.SEEK_END)
    try:
        root = h5py.File(file, "r")
    except OSError as error:
        raise ValueError(f"The HDF5 data is truncated or damaged: {error}.") from None
    with root:
        limits.check_format(root.attrs.get("kerasish_format"))
        contents.index(root, size)
        yield contents


def image(arrays: Mapping[str, Any], groups: Mapping[str, Mapping[str, Any]]) -> memoryview:
    """The bytes of a file with these datasets, and these groups and their attributes.

    It is made in memory, since HDF5 does not survive a full disk as a plain write does.
    """
    import h5py

    memory = io.BytesIO()
    with h5py.File(memory, "w") as root:
        root.attrs["kerasish_format"] = limits.FORMAT
        for path, attributes in groups.items():
            (root.require_group(path) if path else root).attrs.update(attributes)
        for path, array in arrays.items():
            root[path] = array
    return memory.getbuffer()
