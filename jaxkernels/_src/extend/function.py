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
from jaxkernels._src.factory import derivatives

Rule = Callable[..., Any]
Arrays = Sequence[Array]


def _unpack(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _is_inexact(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def _zero_tangent(x: Array) -> Any:
    return jnp.zeros_like(x) if _is_inexact(x) else np.zeros(x.shape, jax.dtypes.float0)


def _of_inexact(tangents: Sequence[Any], primals: Sequence[Array]) -> list[Array]:
    return [t for t, x in zip(tangents, primals, strict=True) if _is_inexact(x)]


def _of_all(tangents: Sequence[Array], primals: Sequence[Array]) -> tuple[Any, ...]:
    """The inverse of `_of_inexact`."""
    given = iter(tangents)
    return tuple(next(given) if _is_inexact(x) else _zero_tangent(x) for x in primals)


class Function:
    """Takes arrays, then static keyword arguments. Returns an array, or a tuple of several."""

    def __init__(self, kernel: UserKernel, jvp: Rule | None, vjp: Rule | None) -> None:
        self.__name__ = kernel.name
        self._kernel, self._jvp, self._vjp = kernel, jvp, vjp
        self._jitted = jax.jit(self._apply, static_argnums=0, inline=True)
        if jvp:
            derivatives.jvp(kernel)(self._differentiate)

    def __call__(self, /, *operands: Any, **keywords: Any) -> Any:
        return self._jitted(self._kernel.settle(keywords), *operands)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"

    def _apply(self, settings: Settings, *operands: Any) -> Any:
        arrays = jax_compat.match_manual_axes(*map(jnp.asarray, operands))
        rank = len(self._kernel.problem(arrays, {"settings": settings}).batch_shape)
        if self._jvp or not self._vjp:
            return self._bind(settings, *arrays)
        # A rule sees one member. Mapping it gives one call for the batch again, and sums the
        # gradient of an operand that members share.
        aligned = (
            jax.lax.expand_dims(x, range(rank + len(field.core) - x.ndim))
            for field, x in zip(self._kernel.signature.operands, arrays, strict=True)
        )
        return over_members(self._with_vjp(settings), rank, *aligned)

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

    def _push(self, settings: Settings, point: Arrays, tangents: Arrays) -> list[Array]:
        """The user's `jvp` at `point`, which is the operands and then the results.

        Only inexact arrays have tangents here.
        """
        assert self._jvp
        operands, results = self._split(point)
        answer = self._jvp(operands, _unpack(results), _of_all(tangents, operands), **settings)
        return self._checked(answer, results, "jvp", "results")

    def _pull(self, settings: Settings, point: Arrays, cotangents: Arrays) -> list[Array]:
        """The transpose of `_push`, by the user's `vjp`."""
        assert self._vjp
        operands, results = self._split(point)
        given = _unpack(_of_all(cotangents, results))
        answer = self._vjp(operands, _unpack(results), given, **settings)
        return self._checked(answer, operands, "vjp", "operands")

    def _split(self, point: Arrays) -> tuple[Arrays, Arrays]:
        count = len(self._kernel.signature.operands)
        return tuple(point[:count]), tuple(point[count:])

    def _checked(self, answer: Any, likes: Arrays, rule: str, kind: str) -> list[Array]:
        values = self._one_for_each(answer, likes, rule, kind)
        values = [*map(jnp.asarray, _of_inexact(values, likes))]
        actual, expected = (
            [(str(x.dtype), x.shape) for x in arrays if _is_inexact(x)]
            for arrays in (values, likes)
        )
        if actual != expected:
            raise TypeError(f"{self.__name__}: `{rule}` must return {expected}, got {actual}")
        return values

    def _differentiate(self, operands: Arrays, tangents: Any, *, settings: Settings) -> Any:
        """The primitive's own rule. JAX 0.10 would drop a `custom_jvp` within `scan`."""
        results = self._kernel(*operands, settings=settings)
        point = (*operands, *results)
        pairs = zip(operands, tangents, strict=True)
        given = [jnp.zeros_like(x) if t is None else t for x, t in pairs if _is_inexact(x)]
        push: Rule = functools.partial(self._push, settings)
        if self._vjp:
            push = functools.partial(tangent_map, push, functools.partial(self._pull, settings))

        def member(*arrays: Array) -> list[Array]:
            return push(arrays[: len(point)], arrays[len(point) :])

        rank = len(self._kernel.signature.results[0].batch_shape(results[0]))
        pushed = iter(over_members(member, rank, *point, *given))
        return results, [next(pushed) if _is_inexact(x) else None for x in results]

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
