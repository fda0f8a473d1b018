"""The function that a user gets for a kernel, with its derivative rules."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxkernels._src.core import jax_compat
from jaxkernels._src.extend.tangent_map import tangent_map
from jaxkernels._src.extend.user_kernel import Settings, UserKernel, as_sequence, over_members

Rule = Callable[..., Any]


def _unpack(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _is_inexact(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def _zero_tangent(x: Array) -> Any:
    return jnp.zeros_like(x) if _is_inexact(x) else np.zeros(x.shape, jax.dtypes.float0)


def _of_inexact(tangents: Sequence[Any], primals: Sequence[Array]) -> list[Array]:
    return [t for t, x in zip(tangents, primals, strict=True) if _is_inexact(x)]


def _of_all(tangents: Sequence[Array], primals: Sequence[Array]) -> list[Any]:
    """The inverse of `_of_inexact`."""
    given = iter(tangents)
    return [next(given) if _is_inexact(x) else _zero_tangent(x) for x in primals]


class Function:
    """Takes arrays, then static keyword arguments. Returns an array, or a tuple of several."""

    def __init__(self, kernel: UserKernel, jvp: Rule | None, vjp: Rule | None) -> None:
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

    def _push(self, settings: Settings, operands: Any, results: Any, tangents: Any) -> list[Any]:
        assert self._jvp
        answer = self._jvp(tuple(operands), _unpack(results), tuple(tangents), **settings)
        return self._one_for_each(answer, results, "jvp", "results")

    def _pull(self, settings: Settings, operands: Any, results: Any, cotangents: Any) -> list[Any]:
        assert self._vjp
        answer = self._vjp(tuple(operands), _unpack(results), _unpack(cotangents), **settings)
        return self._one_for_each(answer, operands, "vjp", "operands")

    def _push_reversibly(
        self, settings: Settings, operands: Any, results: Any, tangents: Any
    ) -> list[Any]:
        """Like `_push`, but JAX transposes it into `_pull`."""
        count = len(operands)

        def forward(point: Sequence[Array], tangents: Sequence[Array]) -> list[Array]:
            xs, ys = point[:count], point[count:]
            return _of_inexact(self._push(settings, xs, ys, _of_all(tangents, xs)), ys)

        def backward(point: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            xs, ys = point[:count], point[count:]
            return _of_inexact(self._pull(settings, xs, ys, _of_all(cotangents, ys)), xs)

        point = (*operands, *results)
        pushed = tangent_map(forward, backward, point, _of_inexact(tangents, operands))
        return _of_all(pushed, results)

    def _with_jvp(self, settings: Settings) -> Callable[..., Any]:
        member = jax.custom_jvp(functools.partial(self._bind, settings))
        push = self._push_reversibly if self._vjp else self._push

        def rule(operands: Any, tangents: Any) -> Any:
            results = member(*operands)
            return results, _unpack(push(settings, operands, as_sequence(results), tangents))

        member.defjvp(rule)
        return member

    def _with_vjp(self, settings: Settings) -> Callable[..., Any]:
        member = jax.custom_vjp(functools.partial(self._bind, settings))

        def forward(*operands: Array) -> Any:
            results = member(*operands)
            return results, (operands, as_sequence(results))

        def backward(saved: Any, cotangents: Any) -> Any:
            operands, results = saved
            return tuple(self._pull(settings, operands, results, as_sequence(cotangents)))

        member.defvjp(forward, backward)
        return member
