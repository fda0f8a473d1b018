"""`jaxkernels.matmul`: its arguments, their checks and their broadcasting."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxkernels._src.core import arguments
from jaxkernels._src.core.problem import is_one
from jaxkernels._src.primitives import (
    arithmetic,
    fused_product_derivatives,  # noqa: F401 (It adds the rules.)
)
from jaxkernels._src.primitives.arithmetic import Compute, kind, widened
from jaxkernels._src.primitives.epilogue import Activation, Epilogue, is_constant
from jaxkernels._src.primitives.fused_product import Form, fused_product

_ACTIVATIONS = {None: Activation.NONE, "relu": Activation.RELU, "gelu": Activation.GELU}
_KINDS = ("integer", "real", "complex")
_Function = TypeVar("_Function", bound=Callable[..., Array])


class _Options(NamedTuple):
    """The static arguments. A scale is None here if it is passed as an array."""

    activation: Any = None
    alpha: Any = 1
    beta: Any = 0
    trans_a: Any = "N"
    trans_b: Any = "N"
    precision: Any = None
    preferred_element_type: Any = None


def _with_short_cut(general: _Function) -> _Function:
    """An eager call is so short that even filling in the options' defaults would show."""

    @functools.wraps(general)
    def function(a: ArrayLike, b: ArrayLike, **options: Any) -> Array:
        return general(a, b, **options) if options else _plain(a, b)

    return cast(_Function, function)


@_with_short_cut
def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    activation: str | None = None,
    c: ArrayLike | None = None,
    alpha: ArrayLike = 1,
    beta: ArrayLike = 0,
    trans_a: str = "N",
    trans_b: str = "N",
    precision: lax.PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """activation(alpha op(a) op(b) + beta c + bias), with `jax.numpy.matmul`'s broadcasting.

    Args:
      a, b: stacks of matrices, or vectors.
      bias: is added, broadcasting against the product. Usually it has one entry for each column.
      activation: None, "relu" or "gelu" (the tanh form).
      c: broadcasts against the product. It is not read if `beta` is the constant 0.
      alpha, beta: scalars, constant or traced. They do not change the result's dtype.
      trans_a, trans_b: op, which is "N" (none), "T" (transpose) or "C" (conjugate transpose).
      precision: as in `jax.numpy.matmul`: the least that the product is computed in.
      preferred_element_type: the result's dtype. By default, that to which the arrays promote.
    """
    for name, value, allowed in (
        ("activation", activation, tuple(_ACTIVATIONS)),
        ("trans_a", trans_a, ("N", "T", "C")),
        ("trans_b", trans_b, ("N", "T", "C")),
    ):
        if not isinstance(value, str | None) or value not in allowed:
            raise ValueError(f"matmul: {name} must be one of {allowed}, got {value!r}")
    tracing = any(isinstance(x, jax.core.Tracer) for x in (a, b, c, bias))
    alpha, fixed_alpha = _split(alpha, tracing)
    beta, fixed_beta = _split(beta, tracing)
    precision = tuple(precision) if isinstance(precision, list) else precision
    options = _Options(
        activation, fixed_alpha, fixed_beta, trans_a, trans_b, precision, preferred_element_type
    )
    return _matmul(a, b, c, bias, alpha, beta, options)


def _split(scale: Any, tracing: bool) -> tuple[Any, Any]:
    """A scale as an array or as a constant. Eager calls do not compile anew for each value."""
    if isinstance(scale, np.generic | np.ndarray) and scale.ndim == 0:
        scale = scale.item()
    if not isinstance(scale, int | float | complex):
        return scale, None
    # 2 and 2.0 are equal as static arguments, so a constant takes the simplest type that holds it.
    scale = scale if scale.imag else scale.real
    if isinstance(scale, float) and scale.is_integer() and abs(scale) < 2**31:
        scale = int(scale)
    return (None, scale) if tracing or scale in (0, 1) else (scale, None)


def _scale(name: str, array: Any, constant: Any, result: np.dtype) -> Any:
    if constant is not None:
        _check_kind(name, np.dtype(type(constant)), result)
        return constant
    array = arguments.as_array("matmul", name, array)
    if array.ndim:
        raise ValueError(f"matmul: {name} must be a scalar, got shape {array.shape}")
    _check_kind(name, array.dtype, result)
    return array


def _check_kind(name: str, dtype: np.dtype, result: np.dtype) -> None:
    if kind(dtype) > kind(result):
        raise TypeError(
            f"matmul: {name} is {_KINDS[kind(dtype)]} ({dtype}), which a result of dtype {result} "
            f"cannot hold; preferred_element_type must be {' or '.join(_KINDS[kind(dtype) :])}"
        )


def _result_dtype(arrays: dict[str, Array], options: _Options) -> np.dtype:
    preferred = options.preferred_element_type
    result = jnp.result_type(*arrays.values()) if preferred is None else np.dtype(preferred)
    result = jax.dtypes.canonicalize_dtype(result)
    if preferred is not None and not jnp.issubdtype(result, jnp.number):
        raise TypeError(f"matmul: preferred_element_type must be numeric, got {result}")
    for name, array in arrays.items():
        _check_kind(name, array.dtype, result)
    allowed = {None: (0, 1, 2), "relu": (0, 1), "gelu": (1,)}[options.activation]
    if kind(result) not in allowed:
        raise TypeError(
            f"matmul: activation {options.activation!r} needs a result that is "
            f"{' or '.join(_KINDS[i] for i in allowed)}, got dtype {result}"
        )
    return result


def _as_matrices(a: Array, b: Array, options: _Options) -> tuple[Array, Array, list[Any]]:
    """Makes op(a) a row if it is a vector, and op(b) a column. Also gives the product's shape."""
    for name, x in ("a", a), ("b", b):
        if x.ndim == 0:
            raise ValueError(f"matmul: {name} must have at least one axis, got a scalar")
    turn_a, turn_b = options.trans_a != "N", options.trans_b != "N"
    left = lax.expand_dims(a, [int(turn_a)]) if a.ndim == 1 else a
    right = lax.expand_dims(b, [int(not turn_b)]) if b.ndim == 1 else b
    m, k = left.shape[-2:][:: -1 if turn_a else 1]
    rows, n = right.shape[-2:][:: -1 if turn_b else 1]
    if k != rows:
        raise ValueError(
            f"matmul: op(a) and op(b) must have shapes (..., m, k) and (..., k, n), but k is {k} "
            f"for a of shape {a.shape} with trans_a={options.trans_a!r}, and {rows} for b of shape "
            f"{b.shape} with trans_b={options.trans_b!r}"
        )
    arguments.check_batches("matmul", a=left.shape[:-2], b=right.shape[:-2])
    return left, right, [*jnp.broadcast_shapes(left.shape[:-2], right.shape[:-2]), m, n]


def _as_addend(name: str, x: Array, shape: list[Any], dropped: list[int]) -> Array:
    """Checks `x` against a product that lacks the axes `dropped`, and gives it those axes."""
    visible = tuple(side for i, side in enumerate(shape, -len(shape)) if i not in dropped)
    wide = lax.expand_dims(x, range(2 - len(dropped) - x.ndim))
    wide = lax.expand_dims(wide, dropped)
    # It may add to the batch, but not to a matrix.
    pairs = zip(wide.shape[::-1], shape[::-1], strict=False)
    if not all(is_one(p) or p == q or (i >= 2 and is_one(q)) for i, (p, q) in enumerate(pairs)):
        raise ValueError(
            f"matmul: {name} must broadcast to the product's shape {visible}, got {x.shape}"
        )
    return wide


def _with_core(x: Array, rows: Any, columns: Any) -> Array:
    if x.shape[-2:] == (rows, columns):
        return x
    return jnp.broadcast_to(x, (*x.shape[:-2], rows, columns))


def _fusable(epilogue: Epilogue, m: Any, n: Any, dtype: np.dtype) -> Epilogue:
    """The same epilogue with a whole c, and a bias that is one row."""
    alpha, beta, c, bias, activation = epilogue
    if bias is not None and not is_one(bias.shape[-2]):
        if c is not None:
            bias = Epilogue(beta=beta, c=c)(bias.astype(widened(dtype)), dtype)
        beta, c, bias = 1, bias, None
    c = None if c is None else _with_core(c.astype(dtype), m, n)
    bias = None if bias is None else _with_core(bias.astype(dtype), 1, n)
    return Epilogue(alpha, beta, c, bias, activation)


@functools.partial(jax.jit, static_argnums=6, inline=True)
def _matmul(a: Any, b: Any, c: Any, bias: Any, alpha: Any, beta: Any, options: _Options) -> Array:
    given = {"a": a, "b": b} | {k: x for k, x in (("c", c), ("bias", bias)) if x is not None}
    arrays = {name: arguments.as_array("matmul", name, x) for name, x in given.items()}
    result = _result_dtype(arrays, options)
    alpha = _scale("alpha", alpha, options.alpha, result)
    beta = _scale("beta", beta, options.beta, result)
    if c is None and not is_constant(beta, 0):
        raise ValueError("matmul: beta scales c, so without c it must be left at 0")

    a, b, shape = _as_matrices(arrays["a"], arrays["b"], options)
    dropped = [axis for axis, name in ((-2, "a"), (-1, "b")) if arrays[name].ndim == 1]
    added = {k: _as_addend(k, x, shape, dropped) for k, x in arrays.items() if k in ("c", "bias")}
    arguments.check_batches("matmul", **{name: x.shape[:-2] for name, x in added.items()})
    c = None if is_constant(beta, 0) else added.get("c")
    epilogue = Epilogue(alpha, beta, c, added.get("bias"), _ACTIVATIONS[options.activation])

    operands, stored, compute, precision = arithmetic.choose(
        jnp.result_type(a, b), result, options.precision
    )
    a, b = a.astype(operands), b.astype(operands)
    flags = [
        (op != "N", op == "C" and kind(operands) == 2) for op in (options.trans_a, options.trans_b)
    ]
    form = Form(stored, compute, precision, *flags[0], *flags[1])
    if stored == result and compute not in (None, Compute.INT32):
        x = fused_product(a, b, form, _fusable(epilogue, shape[-2], shape[-1], result))
    else:
        x = form.stock(a, b, stored) if compute is None else fused_product(a, b, form)
        finer = kind(stored) == kind(result) > 0 and stored.itemsize > widened(result).itemsize
        x = epilogue(x if finer else x.astype(widened(result)), result)
    if c is None and "c" in added:  # The shape does not depend on whether c is read.
        x = jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, added["c"].shape))
    return lax.squeeze(x, dropped)


@functools.partial(jax.jit, inline=True)
def _plain(a: Any, b: Any) -> Array:
    return _matmul(a, b, None, None, None, None, _Options())
