"""A linear map whose transpose is given, not derived: a user's `jvp` together with their `vjp`.

JAX's own `linear_call` cannot be mapped, and every rule of ours runs under `vmap`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad, batching, mlir

from jaxkernels._src.core.jax_compat import Primitive

# Takes the point at which the map is taken, and the arrays that it is linear in.
Map = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]

_primitive = Primitive("tangent_map")
_primitive.multiple_results = True


def tangent_map(
    forward: Map, backward: Map, point: Sequence[Array], tangents: Sequence[Array]
) -> list[Array]:
    """`forward(point, tangents)`, which reverse mode transposes into `backward(point, ...)`."""
    types = tuple(jax.make_jaxpr(forward)(point, tangents).out_avals)
    return _primitive.bind(
        *point, *tangents, forward=forward, backward=backward, split=len(point), types=types
    )


def _apply(*arrays: Array, forward: Map, split: int, **_: Any) -> list[Array]:
    return list(forward(arrays[:split], arrays[split:]))


def _jvp(primals: Any, tangents: Any, **params: Any) -> Any:
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def of_moving(*arrays: Array) -> list[Array]:
        given = dict(zip(moving, arrays, strict=True))
        return _apply(*(given.get(i, x) for i, x in enumerate(primals)), **params)

    return jax.jvp(of_moving, [primals[i] for i in moving], [tangents[i] for i in moving])


def _transpose(cotangents: Any, *arrays: Any, backward: Map, split: int, **_: Any) -> list[Any]:
    pulled = backward(arrays[:split], [*map(ad.instantiate_zeros, cotangents)])
    pairs = zip(arrays[split:], pulled, strict=True)
    return [None] * split + [ct if ad.is_undefined_primal(x) else None for x, ct in pairs]


def _batch(arrays: Any, axes: Any, *, forward: Map, backward: Map, split: int, **_: Any) -> Any:
    point_axes, tangent_axes = tuple(axes[:split]), tuple(axes[split:])

    def mapped_forward(point: Sequence[Array], tangents: Sequence[Array]) -> Sequence[Array]:
        return jax.vmap(forward, (point_axes, tangent_axes))(tuple(point), tuple(tangents))

    def mapped_backward(point: Sequence[Array], cotangents: Sequence[Array]) -> Sequence[Array]:
        pulled = jax.vmap(backward, (point_axes, 0))(tuple(point), cotangents)
        pairs = zip(pulled, tangent_axes, strict=True)
        return [ct.sum(0) if axis is None else jnp.moveaxis(ct, 0, axis) for ct, axis in pairs]

    results = tangent_map(mapped_forward, mapped_backward, arrays[:split], arrays[split:])
    return results, [0] * len(results)


_primitive.def_impl(_apply)
_primitive.def_abstract_eval(lambda *_, types, **params: types)
mlir.register_lowering(_primitive, mlir.lower_fun(_apply))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
