"""The twins of `jax.scipy.fft` and `jax.scipy.linalg`."""

from types import ModuleType
from typing import TYPE_CHECKING

from jaxkernels._src.core import lazy

if TYPE_CHECKING:
    from jaxkernels.scipy import fft, linalg

__all__ = ["fft", "linalg"]


def __getattr__(name: str) -> ModuleType:
    return lazy.submodule(__name__, __all__, name)


def __dir__() -> list[str]:
    return __all__
