"""What a JAX program does for a function that only SciPy has: it calls back, and loops."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.linalg
from jax import Array

import jaxkernels
from benchmarks.operation import STOCK


def ours_or_scipy(name: str, *leading: Any) -> Callable[..., Any]:
    """An operation's `apply`, for a function that takes `leading` before its operands."""

    def apply(namespace: Any, *operands: Array) -> Any:
        ours = functools.partial(getattr(jaxkernels.scipy.linalg, name), *leading)
        if namespace is not STOCK:
            return ours(*operands)
        types = jax.eval_shape(ours, *operands)

        def loop(*arrays: Array) -> Any:
            theirs = functools.partial(getattr(scipy.linalg, name), *leading)
            results = map(theirs, *map(np.asarray, arrays))
            return jax.tree.map(lambda like, *xs: np.array(xs, like.dtype), types, *results)

        return jax.pure_callback(loop, types, *operands)

    return apply
