"""JAX's functions that have no primitive to lower differently, or one that lacks rules.

While our hooks are in place, each is replaced in its module by a stand-in, which chooses as it is
traced. A reference that was taken earlier stays JAX's own.
"""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from jaxkernels._src import routing
from jaxkernels._src.core import jax_compat
from jaxkernels._src.core.problem import is_static


class _Twin(NamedTuple):
    module: str  # Under `jax`, and under `jaxkernels`.
    name: str
    operation: str  # In `only=` and `exclude=`.
    agrees: Callable[..., bool]  # Whether ours does as JAX's with these arguments, and no slower.


def _is_plain(*arrays: Any) -> bool:
    """Whether they are arrays of static shape, and of one dtype that the kernels take."""
    dtypes = {str(getattr(x, "dtype", None)) for x in arrays}
    takes = len(dtypes) == 1 and dtypes <= {"float32", "float64", "complex64", "complex128"}
    return takes and all(is_static(*x.shape) for x in arrays)


def _cosines(x: Any, s: Any = None, axes: Any = None, **_: Any) -> bool:
    # Versions of JAX differ on the axes that `s` alone stands for.
    return _is_plain(x) and x.size > 0 and (s is None or axes is not None)


def _tridiagonal(d: Any, e: Any, select: str = "a", **_: Any) -> bool:
    return _is_plain(d, e) and d.ndim == 1 and routing.iterates_on_tridiagonal(len(d), select)


_TWINS = [
    *(_Twin("scipy.fft", name, "fft", _cosines) for name in ("dct", "dctn", "idct", "idctn")),
    _Twin("scipy.linalg", "eigh_tridiagonal", "eigh", _tridiagonal),
    _Twin(
        "lax.linalg",
        "cholesky_update",
        "cholesky_update",
        lambda r_matrix, w_vector: _is_plain(r_matrix, w_vector),
    ),
]


class _StandIn:
    def __init__(self, twin: _Twin, theirs: Any, active: Callable[[], Collection[str]]) -> None:
        self._twin, self._theirs, self._active = twin, theirs, active
        functools.update_wrapper(self, theirs, updated=())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        twin = self._twin
        if twin.operation not in self._active():
            return self._theirs(*args, **kwargs)
        ours = getattr(importlib.import_module(f"jaxkernels.{twin.module}"), twin.name)
        named = inspect.signature(self._theirs).bind(*args, **kwargs).arguments
        known = named.keys() <= inspect.signature(ours).parameters.keys()
        return (ours if known and twin.agrees(**named) else self._theirs)(**named)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_theirs"), name)  # Such as a jitted function's `lower`.


def install(active: Callable[[], Collection[str]], undo: contextlib.ExitStack) -> None:
    for twin in _TWINS:
        names = vars(importlib.import_module(f"jax.{twin.module}"))
        if twin.name in names:
            jax_compat.swap(names, twin.name, _StandIn(twin, names[twin.name], active), undo)
