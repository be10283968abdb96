"""Files that other libraries keep in Triton's cache folder. tilec's own cache is the library's business."""

from __future__ import annotations

import functools
import hashlib
import os
import tempfile

from .. import _core
from .. import knobs as knobs


class FileCacheManager:
    """A folder of files under one key."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self.cache_dir = os.path.join(knobs.cache.dir, key)
        os.makedirs(self.cache_dir, exist_ok=True)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        """Writes the file so that no reader sees part of it, and returns its path."""
        with tempfile.NamedTemporaryFile(dir=self.cache_dir, delete=False) as file:
            file.write(data if isinstance(data, bytes) else str(data).encode())
        os.replace(file.name, self._make_path(filename))
        return self._make_path(filename)


def get_cache_manager(key: str) -> FileCacheManager:
    return FileCacheManager(key)


@functools.cache
def triton_key() -> str:
    """Names this build of tilec, so that a cache keyed by it never mixes its entries with Triton's."""
    with open(_core.__file__, "rb") as extension:
        return f"tilec-{_core.VERSION}-{hashlib.sha256(extension.read()).hexdigest()}"
