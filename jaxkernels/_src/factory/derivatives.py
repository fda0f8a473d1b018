"""Registering derivative rules for kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.interpreters import ad

from jaxkernels._src.factory.kernel import Kernel

Tangent = Array | None  # None is a symbolic zero.
JvpRule = Callable[..., tuple[Sequence[Array], Sequence[Tangent]]]


def broadcast_like(x: Array, like: Array) -> Array:
    aval = jax.typeof(like)
    if x.shape == aval.shape and jax.typeof(x).sharding.spec == aval.sharding.spec:
        return x
    sharding = None if aval.sharding.mesh.empty else aval.sharding
    return jax.lax.broadcast_in_dim(x, aval.shape, tuple(range(x.ndim)), out_sharding=sharding)


def sum_to(x: Array, aval: Any) -> Array:
    axes = tuple(axis for axis in range(x.ndim) if x.shape[axis] != aval.shape[axis])
    if axes:
        x = x.sum(axes, keepdims=True)
    if jax.typeof(x).sharding.spec != aval.sharding.spec:
        x = jax.reshard(x, aval.sharding)
    return x


def jvp(kernel: Kernel) -> Callable[[JvpRule], JvpRule]:
    """Decorates `rule(primals, tangents, **params) -> (results, their tangents)`."""

    def register(rule: JvpRule) -> JvpRule:
        def with_zeros(primals: Any, tangents: Any, **params: Any) -> tuple[list[Array], list[Any]]:
            given = [None if isinstance(t, ad.Zero) else t for t in tangents]
            results, outputs = rule(primals, given, **params)
            return list(results), [
                ad.Zero(jax.typeof(x).to_tangent_aval()) if t is None else broadcast_like(t, x)
                for x, t in zip(results, outputs, strict=True)
            ]

        ad.primitive_jvps[kernel.primitive] = with_zeros
        return rule

    return register


def transpose(kernel: Kernel) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """For a kernel whose only inexact result, the first, is linear in its last operand.

    Decorates `rule(*other operands, cotangent, **params)`, which applies the transposed map.
    """

    def register(rule: Callable[..., Array]) -> Callable[..., Array]:
        def transposed(cotangents: Any, *operands: Any, **params: Any) -> list[Array | None]:
            cotangent, (*fixed, linear) = cotangents[0], operands
            if any(map(ad.is_undefined_primal, fixed)):
                raise TypeError(f"{kernel.target} is linear only in its last operand")
            if isinstance(cotangent, ad.Zero):
                return [None] * len(operands)
            return [*[None] * len(fixed), sum_to(rule(*fixed, cotangent, **params), linear.aval)]

        ad.primitive_transposes[kernel.primitive] = transposed
        return rule

    return register


def minus(left: Tangent, right: Tangent) -> Array:
    """The difference of two tangents that are not both symbolic zeros."""
    if right is None:
        assert left is not None
        return left
    return -right if left is None else left - right
