"""The function that a user gets for a kernel, with its derivative rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxkernels._src.core import jax_compat
from jaxkernels._src.extend.user_kernel import Settings, UserKernel, as_sequence, over_members

Rule = Callable[..., Any]


def _unpack(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _zero_tangent(x: Array) -> Any:
    inexact = jnp.issubdtype(x.dtype, jnp.inexact)
    return jnp.zeros_like(x) if inexact else np.zeros(x.shape, jax.dtypes.float0)


class Function:
    """Takes arrays, then static keyword arguments. Returns an array, or a tuple of several."""

    def __init__(self, kernel: UserKernel, jvp: Rule | None, vjp: Rule | None) -> None:
        if jvp and vjp:
            raise ValueError(f"{kernel.name}: give `jvp` or `vjp`, not both")
        self.__name__ = kernel.name
        self._kernel, self._jvp, self._vjp = kernel, jvp, vjp
        self._jitted = jax.jit(self._apply, static_argnums=0, inline=True)

    def __call__(self, /, *operands: Any, **keywords: Any) -> Any:
        return self._jitted(self._kernel.settle(keywords), *operands)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"

    def _apply(self, settings: Settings, *operands: Any) -> Any:
        arrays = jax_compat.match_manual_axes(*map(jnp.asarray, operands))
        rank = len(self._kernel.problem(arrays, {"settings": settings}).batch_shape)
        if not (self._jvp or self._vjp):
            return self._bind(settings, *arrays)
        # A rule sees one member. Mapping it gives one call for the batch again, and sums the
        # gradient of an operand that members share.
        aligned = (
            jax.lax.expand_dims(x, range(rank + len(field.core) - x.ndim))
            for field, x in zip(self._kernel.signature.operands, arrays, strict=True)
        )
        member = self._with_jvp(settings) if self._jvp else self._with_vjp(settings)
        return over_members(member, rank, *aligned)

    def _bind(self, settings: Settings, *operands: Array) -> Any:
        return _unpack(self._kernel(*operands, settings=settings))

    def _one_for_each(self, answer: Any, likes: Sequence[Array], rule: str, kind: str) -> list[Any]:
        values = as_sequence(answer)
        if len(values) != len(likes):
            raise TypeError(
                f"{self.__name__}: `{rule}` must return a value for each of the {len(likes)} "
                f"{kind}, got {len(values)}"
            )
        return [_zero_tangent(x) if v is None else v for v, x in zip(values, likes, strict=True)]

    def _with_jvp(self, settings: Settings) -> Callable[..., Any]:
        member = jax.custom_jvp(functools.partial(self._bind, settings))

        def rule(operands: Any, tangents: Any) -> Any:
            assert self._jvp
            results = member(*operands)
            answer = self._jvp(tuple(operands), results, tuple(tangents), **settings)
            tangents = self._one_for_each(answer, as_sequence(results), "jvp", "results")
            return results, _unpack(tangents)

        member.defjvp(rule)
        return member

    def _with_vjp(self, settings: Settings) -> Callable[..., Any]:
        member = jax.custom_vjp(functools.partial(self._bind, settings))

        def forward(*operands: Array) -> Any:
            results = member(*operands)
            return results, (operands, results)

        def backward(saved: Any, cotangents: Any) -> Any:
            assert self._vjp
            answer = self._vjp(*saved, cotangents, **settings)
            return tuple(self._one_for_each(answer, saved[0], "vjp", "operands"))

        member.defvjp(forward, backward)
        return member
