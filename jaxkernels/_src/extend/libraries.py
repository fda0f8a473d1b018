"""Loading users' kernel libraries. Everything is checked before anything is registered."""

import ctypes
import os
import re
import threading
from pathlib import Path
from typing import Any, NamedTuple

from jaxlib import xla_client

from jaxkernels._src.core import ffi_version, registry
from jaxkernels._src.core.registry import PLATFORMS, Target
from jaxkernels._src.core.signature import Signature, is_dtype_name, parse_attributes


class _Origin(NamedTuple):
    path: Path
    handler: int


# What we have registered with XLA, which never forgets, by name and platform.
_origins: dict[tuple[str, str], _Origin] = {}
_stamps: dict[Path, tuple[int, int]] = {}  # Of the files that we have tried to open.
_lock = threading.Lock()


def load_library(path: str | os.PathLike[str]) -> list[Target]:
    """Registers the targets of a library built with jaxkernels/extend.h, and returns them.

    Either all of them are registered or none is. Loading a library again changes nothing. Starts
    no backend.

    Raises:
      FileNotFoundError: there is no such file.
      ValueError: the library cannot be used; the message says why.
    """
    path = Path(path).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"there is no kernel library at {path}")
    with _lock:
        try:
            _check_unchanged(path)
            _, entries = registry.read(path)
            _check(entries)
            for target, handler in entries:
                key = target.name, target.platform
                if key not in _origins:
                    registry.register(target, handler)
                    _origins[key] = _Origin(path, ffi_version.address(handler))
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        for target, _ in entries:
            registry.USER_TARGETS[PLATFORMS[target.platform]][target.name] = target
            if target.platform == "CUDA":
                registry.USER_CUDA_PATHS[target.name] = str(path)
    return [target for target, _ in entries]


def _check_unchanged(path: Path) -> None:
    """The dynamic linker would silently hand back the code that it opened first."""
    status = path.stat()
    stamp = status.st_size, status.st_mtime_ns
    if _stamps.get(path, stamp) != stamp and _is_open(path):
        raise ValueError("it has changed since this process opened it; restart, or rename the file")
    _stamps[path] = stamp


def _is_open(path: Path) -> bool:
    try:
        ctypes.CDLL(str(path), os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _check(entries: list[tuple[Target, Any]]) -> None:
    if not entries:
        raise ValueError("it registers no target")
    earlier: list[Target] = []
    for target, handler in entries:
        try:
            _check_name(target, handler, earlier)
            _check_declarations(target, [*registry.targets(), *earlier])
            _check_version(handler)
        except ValueError as error:
            raise ValueError(f"target {target.name!r} for {target.platform}: {error}") from None
        earlier.append(target)


def _check_name(target: Target, handler: Any, earlier: list[Target]) -> None:
    key = target.name, target.platform
    if target.platform not in PLATFORMS:
        raise ValueError("the platform must be Host or CUDA")
    if not re.fullmatch(r"[A-Za-z_][\w.]*", target.name, re.ASCII):
        raise ValueError("a name must be made of letters, digits, '_' and '.'")
    if any((other.name, other.platform) == key for other in earlier):
        raise ValueError("duplicate name: the library registers it twice")
    if origin := _origins.get(key):
        if origin.handler != ffi_version.address(handler):
            raise ValueError(f"duplicate name: {origin.path} has registered it")
    elif target.name in _names_known_to_xla(target.platform):
        raise ValueError("duplicate name: it is already registered with XLA")
    if target.name.startswith("jaxkernels_"):
        raise ValueError("names that start with 'jaxkernels_' are reserved")


def _names_known_to_xla(platform: str) -> set[str]:
    # Until a backend starts, its targets wait in a private queue, and a duplicate there stops it.
    waiting = getattr(xla_client, "_custom_callback", {}).get(platform, ())
    return {*xla_client.custom_call_targets(platform), *(entry[0] for entry in waiting)}


def _check_declarations(target: Target, others: list[Target]) -> None:
    for dtype in target.dtypes:
        if not is_dtype_name(dtype):
            raise ValueError(f"unknown dtype {dtype!r}")
    attributes = parse_attributes(target.attributes)
    signature = Signature.parse(target.signature, "") if target.signature else None
    for other in (other for other in others if other.name == target.name):
        theirs = Signature.parse(other.signature, "") if other.signature else None
        if signature and theirs and not signature.agrees_with(theirs):
            raise ValueError(f"its signature differs from {other.platform}'s, {other.signature!r}")
        if attributes != parse_attributes(other.attributes):
            raise ValueError(f"its attributes differ from {other.platform}'s, {other.attributes!r}")


def _check_version(handler: Any) -> None:
    if found := ffi_version.mismatch(handler):
        raise ValueError(
            f"incompatible ABI: {found[0]}. Build it on the headers in "
            f"{registry.LIBRARY_FOLDER / 'include'}"
        )
