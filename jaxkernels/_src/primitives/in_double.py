"""Running a function of single-precision matrices in double precision, even without x64."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.interpreters import batching, mlir

from jaxkernels._src.core import jax_compat

# The function is traced as it is lowered. Earlier, JAX's transformations would narrow it again.
_primitive = jax_compat.Primitive("jaxkernels_in_double")
_primitive.def_impl(functools.partial(jax_compat.apply_eagerly, _primitive))
_primitive.def_abstract_eval(lambda first, *_, function: first.update(weak_type=False))
jax_compat.check_for_nans(_primitive)


def in_double(function: Callable[..., Array], *operands: Array) -> Array:
    """`function(*operands)`, which has the type of the first, and no derivative.

    The operands have one dtype and one batch shape, and `function` is hashable and takes any batch.
    """
    if np.finfo(operands[0].dtype).bits == 64:
        return function(*operands)
    return _primitive.bind(*operands, function=function)


def _batch(operands: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    stacked = jax.vmap(lambda *xs: xs, tuple(axes), axis_size=size)(*operands)
    return _primitive.bind(*stacked, **params), 0


def _lower(ctx: Any, *values: Any, function: Callable[..., Array]) -> Any:
    def widened(*operands: Array) -> Array:
        wide = np.promote_types(operands[0].dtype, np.float64)
        return function(*(x.astype(wide) for x in operands)).astype(operands[0].dtype)

    with jax.enable_x64():
        return mlir.lower_fun(widened, multiple_results=False)(ctx, *values)


batching.primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, _lower)
