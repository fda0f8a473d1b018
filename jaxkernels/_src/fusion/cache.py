"""Machine code on disk, by a hash of the text that it was compiled from.

An entry is written whole and checked when it is read. Whatever goes wrong, the code is compiled.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from jaxkernels._src.core import drafts

_SUFFIX = ".kernel"
_DIGEST_BYTES = 32
_TRIMS = 64  # A process lists the folder this often while it writes as much as the limit.

_written: dict[Path, int] = {}  # The bytes that this process has added since it last trimmed.


def _limit_bytes() -> int:
    text = os.environ.get("JAXKERNELS_CACHE_MIB") or "256"
    if not text.isdecimal():
        raise ValueError(f"JAXKERNELS_CACHE_MIB must be a whole number, got {text!r}")
    return int(text) << 20


def _folder() -> Path:
    if chosen := os.environ.get("JAXKERNELS_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "jaxkernels"


def _seal(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def fetch(key: str) -> bytes | None:
    if not _limit_bytes():
        return None
    try:
        path = _folder() / (key + _SUFFIX)
        data = path.read_bytes()
    except (OSError, RuntimeError):  # The latter if there is no home folder.
        return None
    contents = data[_DIGEST_BYTES:]
    if data[:_DIGEST_BYTES] != _seal(key, contents):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return contents


def _trim(folder: Path, limit: int) -> None:
    """Removes the entries that were used longest ago."""
    entries = []
    for path in folder.glob("*" + _SUFFIX):
        with contextlib.suppress(OSError):  # Another process may be trimming too.
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > limit:
            path.unlink(missing_ok=True)


def keep(key: str, contents: bytes) -> None:
    if limit := _limit_bytes():
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            folder = _folder()
            folder.mkdir(0o700, parents=True, exist_ok=True)
            drafts.write_file(folder / (key + _SUFFIX), _seal(key, contents) + contents)
            _written[folder] = _written.get(folder, limit) + len(contents)
            if _written[folder] * _TRIMS >= limit:
                _written[folder] = 0
                _trim(folder, limit)


def made_once(key: str, make: Callable[[], bytes]) -> bytes:
    contents = fetch(key)
    if contents is None:
        keep(key, contents := make())
    return contents
