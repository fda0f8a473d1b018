"""Fast batched linear algebra for JAX, on CPU and CUDA."""

import importlib
import pkgutil
import sys
from typing import TYPE_CHECKING, Any

# In a checkout this folder shadows the installed package, which holds the compiled `_lib`.
__path__ = pkgutil.extend_path(__path__, __name__)

from jaxkernels._src.core import lazy
from jaxkernels._src.core.registry import targets
from jaxkernels._src.explain import explain
from jaxkernels._src.overrides import disable, enable, enabled

if TYPE_CHECKING:
    from jaxkernels._src.matmul.api import matmul

__version__ = "0.1.0"

# Pickles of a `Target` that were made with release 0.1.0 name this module.
sys.modules[f"{__name__}._src.registry"] = sys.modules[targets.__module__]

_SUBMODULES = ("export", "extend", "fft", "lax", "linalg", "scipy", "triton")
__all__ = ["disable", "enable", "enabled", "explain", "matmul", "targets"]


def __getattr__(name: str) -> Any:
    if name == "matmul":
        globals()[name] = importlib.import_module(f"{__name__}._src.matmul.api").matmul
        return globals()[name]
    return lazy.submodule(__name__, _SUBMODULES, name)


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])
