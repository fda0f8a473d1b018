"""The twin of `jax.lax.linalg`."""

from types import ModuleType
from typing import TYPE_CHECKING

from jaxkernels._src.core import lazy

if TYPE_CHECKING:
    from jaxkernels.lax import linalg

__all__ = ["linalg"]


def __getattr__(name: str) -> ModuleType:
    return lazy.submodule(__name__, __all__, name)


def __dir__() -> list[str]:
    return __all__
