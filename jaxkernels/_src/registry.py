"""Loads the kernel libraries and registers their targets with XLA. Starts no backend."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any, NamedTuple

import jax

try:
    _loader: Any = importlib.import_module("jaxkernels._lib._loader")
except ModuleNotFoundError as error:
    raise ImportError(
        "jaxkernels' compiled libraries are not installed for this Python. "
        "Run `pip install .` in the repository."
    ) from error

LIBRARY_FOLDER = Path(_loader.__file__).parent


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


def load(path: Path) -> Library:
    """Registers the targets of a kernel library. Raises RuntimeError if it is unusable."""
    state, rows = _loader.load(str(path))
    library = Library(state)
    for name, platform, dtypes, signature, attributes, handler in sorted(rows):
        jax.ffi.register_ffi_target(name, handler, platform=platform)
        if name not in _partitionable:
            jax.ffi.register_ffi_target_as_batch_partitionable(name)
            _partitionable.add(name)
        library.targets[name] = Target(
            name, platform, tuple(dtypes.split(",")), signature, attributes
        )
    return library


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

# By JAX's name for the platform.
LIBRARIES = {"cpu": _load_host(), "cuda": _load_cuda()}


def targets() -> list[Target]:
    """Every registered target: its name, platform ("Host" or "CUDA"), dtypes and signature."""
    return [target for library in LIBRARIES.values() for target in library.targets.values()]
