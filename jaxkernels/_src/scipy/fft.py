"""The cosine and sine transforms of `scipy.fft`. `overwrite_x` and `workers` are ignored."""

import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import as_array, promote
from jaxkernels._src.core.problem import is_static
from jaxkernels._src.core.transform_axes import (
    Shape,
    gathered,
    integers,
    norm_scale,
    resized,
    resolve_axes,
    sharded_like,
)
from jaxkernels._src.primitives.dct import DCT, TRANSPOSED


def _params(function: str, type: int, n: int, norm: str | None, orthogonal: bool) -> dict[str, Any]:
    inverse, sine = function.startswith("i"), "dst" in function
    if type == 1 and n == 1 and not sine:
        raise ValueError(f"{function}: type 1 needs at least two points along each axis, got 1")
    period = 2 * (n if type > 1 else n + 1 if sine else n - 1)
    return {
        "type": TRANSPOSED[type] if inverse else type,
        "sine": sine,
        "scale": 2 * norm_scale(function, norm, inverse, period),
        "input_ends": 0.5**0.5 if orthogonal else 0.5,
        "output_ends": 0.5**0.5 if orthogonal else 1.0,
    }


@functools.partial(jax.jit, static_argnums=range(1, 7))
def _transform(
    x: Array,
    function: str,
    type: int,
    s: Shape | None,
    axes: Sequence[int] | None,
    norm: str | None,
    orthogonal: bool,
) -> Array:
    precision, (x,) = promote(function, x=x)
    given, axes = jax.typeof(x), resolve_axes(function, x.ndim, s, axes)
    wanted = dict(zip(axes, s or (), strict=False))
    if function.endswith("n"):
        wanted = {axis: n for axis, n in wanted.items() if n != -1}
    if min(wanted.values(), default=1) < 1:
        raise ValueError(f"{function}: the lengths must be positive, got {s}")
    axes, last = sorted(axes), range(x.ndim - len(axes), x.ndim)
    x = jnp.moveaxis(resized(gathered(x, axes), wanted), axes, last)
    if not is_static(*(lengths := [x.shape[axis] for axis in last])):
        raise ValueError(f"{function}: the transformed axes need static lengths, got {lengths}")
    for axis in last:
        columns = x.reshape(*x.shape[: axis + 1], math.prod(x.shape[axis + 1 :]))
        params = _params(function, type, x.shape[axis], norm, orthogonal)
        x = DCT(columns, **params)[0].reshape(x.shape)
    return precision.narrow(sharded_like(jnp.moveaxis(x, last, axes), given))


def _checked(
    function: str,
    x: ArrayLike,
    type: int,
    s: Any,
    axes: Any,
    norm: str | None,
    orthogonalize: bool | None,
) -> Array:
    if not isinstance(type, numbers.Integral) or type not in TRANSPOSED:
        raise ValueError(f"{function}: type must be 1, 2, 3 or 4, got {type!r}")
    s, axes = (
        integers(function, name, (value,) if isinstance(value, numbers.Number) else value)
        for name, value in (("the lengths", s), ("the axes", axes))
    )
    orthogonal = norm == "ortho" if orthogonalize is None else bool(orthogonalize)
    x = x if isinstance(x, Array) else as_array(function, "x", x)
    return _transform(x, function, int(type), s, axes, norm, orthogonal)


def dct(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """The cosine transform of `type` 1 to 4 along `axis`, cropped or padded to length `n`."""
    return _checked("dct", x, type, None if n is None else (n,), (axis,), norm, orthogonalize)


def idct(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """The inverse of `dct`."""
    return _checked("idct", x, type, None if n is None else (n,), (axis,), norm, orthogonalize)


def dctn(
    x: ArrayLike,
    type: int = 2,
    s: int | Shape | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """`dct` along `axes`, by default all, with the lengths `s`, in which -1 keeps a length."""
    return _checked("dctn", x, type, s, axes, norm, orthogonalize)


def idctn(
    x: ArrayLike,
    type: int = 2,
    s: int | Shape | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """The inverse of `dctn`."""
    return _checked("idctn", x, type, s, axes, norm, orthogonalize)


def dst(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """The sine transform of `type` 1 to 4 along `axis`, cropped or padded to length `n`."""
    return _checked("dst", x, type, None if n is None else (n,), (axis,), norm, orthogonalize)


def idst(
    x: ArrayLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """The inverse of `dst`."""
    return _checked("idst", x, type, None if n is None else (n,), (axis,), norm, orthogonalize)


def dstn(
    x: ArrayLike,
    type: int = 2,
    s: int | Shape | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """`dst` along `axes`, by default all, with the lengths `s`, in which -1 keeps a length."""
    return _checked("dstn", x, type, s, axes, norm, orthogonalize)


def idstn(
    x: ArrayLike,
    type: int = 2,
    s: int | Shape | None = None,
    axes: int | Sequence[int] | None = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """The inverse of `dstn`."""
    return _checked("idstn", x, type, s, axes, norm, orthogonalize)
