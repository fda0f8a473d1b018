"""Loads the kernel libraries and registers their targets with XLA. Starts no backend."""

import dataclasses
import importlib
import re
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxkernels._src.core import ffi_version

try:
    loader: Any = importlib.import_module("jaxkernels._lib._loader")
except ModuleNotFoundError as error:
    raise ImportError(
        "jaxkernels' compiled libraries are not installed for this Python. "
        "Run `pip install .` in the repository."
    ) from error

LIBRARY_FOLDER = Path(loader.__file__).parent


class Target(NamedTuple):
    """An XLA custom-call target on one platform. docs/targets.md explains the fields."""

    name: str
    platform: str
    dtypes: tuple[str, ...]
    signature: str
    attributes: str


@dataclasses.dataclass(frozen=True)
class Library:
    state: str
    targets: dict[str, Target] = dataclasses.field(default_factory=dict)
    path: str = ""


def read(path: Path) -> tuple[str, list[tuple[Target, Any]]]:
    """A library's state, and its targets with their handlers. RuntimeError if it is unusable."""
    state, rows = loader.load(str(path))
    entries = [
        (Target(name, platform, tuple(re.findall(r"[^,\s]+", dtypes)), *declared), handler)
        for name, platform, dtypes, *declared, handler in rows
    ]
    return state, sorted(entries, key=lambda entry: entry[0])


def register(target: Target, handler: Any) -> None:
    jax.ffi.register_ffi_target(target.name, handler, platform=target.platform)
    if target.name not in _partitionable:
        jax.ffi.register_ffi_target_as_batch_partitionable(target.name)
        _partitionable.add(target.name)


def load(path: Path) -> Library:
    """Registers the targets of one of our own libraries."""
    state, entries = read(path)
    # They share their headers, so one speaks for all.
    if entries and (found := ffi_version.mismatch(entries[0][1])):
        words, newer = found
        remedy = "a newer jax and jaxlib" if newer else "a newer jaxkernels, or an older jax"
        raise RuntimeError(f"{words}, which rejects it. Install {remedy}")
    for entry in entries:
        register(*entry)
    return Library(state, {target.name: target for target, _ in entries}, str(path))


def _load_host() -> Library:
    try:
        return load(LIBRARY_FOLDER / "libjaxkernels_host.so")
    except RuntimeError as error:
        raise ImportError(f"jaxkernels cannot use its Host library: {error}") from error


def _load_cuda() -> Library:
    path = LIBRARY_FOLDER / "libjaxkernels_cuda.so"
    if not path.exists():
        return Library("not built (install with JAXKERNELS_CUDA=ON)")
    try:
        return load(path)
    except RuntimeError as error:
        return Library(f"not loaded ({error})")


_partitionable: set[str] = set()

# JAX's names for XLA's platforms.
PLATFORMS = {"Host": "cpu", "CUDA": "cuda"}

# By JAX's name for the platform.
LIBRARIES = {"cpu": _load_host(), "cuda": _load_cuda()}

# What `extend.load_library` has added, by platform likewise, then by name.
USER_TARGETS: dict[str, dict[str, Target]] = {platform: {} for platform in LIBRARIES}
# The libraries of those for CUDA.
USER_CUDA_PATHS: dict[str, str] = {}


# It needs no CUDA library to be lowered, only to run.
CUBIN_LAUNCHER = "jaxkernels_cubin"


def targets() -> list[Target]:
    """Every registered target: its name, platform ("Host" or "CUDA"), dtypes and signature."""
    tables = [*(library.targets for library in LIBRARIES.values()), *USER_TARGETS.values()]
    return [target for table in tables for target in table.values()]
