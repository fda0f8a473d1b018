"""What users' kernels add to the primitive factory, whether their code is C++ or Triton."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import mlir

from jaxkernels._src.core.problem import Dim, Problem, is_one
from jaxkernels._src.core.signature import Signature
from jaxkernels._src.factory.kernel import Kernel

Sizes = Callable[[Mapping[str, Any]], Mapping[str, Dim]]


class Settings(Mapping[str, Any]):
    """The static keyword arguments of a call. As a cache key, it tells 1 from 1.0 and True."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(sorted(values.items()))
        self._key = tuple((name, type(x), repr(x), x) for name, x in self._values.items())

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self._key == other._key

    def __repr__(self) -> str:
        return repr(self._values)


def over_members(fn: Callable[..., Any], batch_rank: int, *operands: Array) -> Any:
    """Maps a function of one member over the operands' batch axes, which broadcast."""
    if batch_rank == 0:
        return fn(*operands)
    lone = [is_one(x.shape[0]) for x in operands]
    axes = [None if is_lone and not all(lone) else 0 for is_lone in lone]
    inner = (x.squeeze(0) if axis is None else x for x, axis in zip(operands, axes, strict=True))
    return jax.vmap(lambda *xs: over_members(fn, batch_rank - 1, *xs), tuple(axes))(*inner)


def as_sequence(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else (value,)


class UserKernel(Kernel):
    """A kernel that may lack a fallback. Its primitive's one parameter is `settings`.

    Args:
      fallback: takes one member's operands, and the settings as keywords.
      sizes: takes a dict of the operands' core dimensions and the settings.
    """

    def __init__(
        self,
        target: str,
        signature: Signature,
        *,
        fallback: Callable[..., Any] | None,
        sizes: Sizes | None,
        dtypes: tuple[str, ...] = (),
        name: str | None = None,
    ) -> None:
        self.has_fallback = fallback is not None
        self._member_fallback = fallback
        self._result_sizes = sizes
        self.dtype_settings = {f"{f.name}_dtype" for f in signature.results if f.typing == "any"}
        known = {dim for field in signature.operands for dim in field.core}
        wanted = {dim for field in signature.results for dim in field.core}
        self._free_dims = sorted(wanted - known - set(signature.fixed_sizes))
        if self._free_dims and sizes is None:
            raise ValueError(
                f"{name or target}: no operand in the signature has the dimension "
                f"{self._free_dims[0]}; pass `sizes` to give it"
            )
        super().__init__(
            target, fallback=self._run_fallback, signature=signature, dtypes=dtypes, name=name
        )

    def settle(self, keywords: Mapping[str, Any]) -> Settings:
        """Checks the keyword arguments of a call."""
        for name, value in keywords.items():
            if isinstance(value, jax.Array) or type(value).__hash__ is None:
                raise TypeError(
                    f"{self.name}: {name} must be static and hashable, got {type(value).__name__}; "
                    "pass arrays as operands"
                )
        if missing := self.dtype_settings - set(keywords):
            raise TypeError(f"{self.name}: missing the argument {min(missing)}")
        return Settings({**keywords, **{k: jnp.dtype(keywords[k]) for k in self.dtype_settings}})

    def problem(self, avals: Sequence[Any], params: Mapping[str, Any]) -> Problem:
        if len(avals) != len(self.signature.operands):
            raise TypeError(
                f"{self.name} takes {len(self.signature.operands)} operands, got {len(avals)}"
            )
        problem = super().problem(avals, params["settings"])
        for field, dtype in zip(self.signature.results, self.result_dtypes(problem), strict=True):
            if dtype != jax.dtypes.canonicalize_dtype(dtype):
                raise TypeError(f"{self.name}: {field.name} is {dtype}, which needs jax_enable_x64")
        if not self._free_dims:
            return problem
        assert self._result_sizes
        given = self._result_sizes({**problem.sizes, **problem.params})
        if sorted(given) != self._free_dims:
            raise ValueError(f"{self.name}: `sizes` must give {self._free_dims}, got {given}")
        if any(not jax.export.is_symbolic_dim(size) and size < 0 for size in given.values()):
            raise ValueError(f"{self.name}: `sizes` gave a negative size: {given}")
        return Problem(
            problem.dtype, problem.batch_shape, {**problem.sizes, **given}, problem.params
        )

    def result_dtypes(self, problem: Problem) -> list[Any]:
        return [
            problem.params[f"{f.name}_dtype"] if f.typing == "any" else f.dtype(problem.dtype)
            for f in self.signature.results
        ]

    def why_stock_in(self, ctx: Any, platform: str, params: Mapping[str, Any]) -> str | None:
        if self.has_fallback:
            return super().why_stock_in(ctx, platform, params)
        return self.why_stock(platform, ctx.avals_in, params)

    def _emit(
        self, ctx: Any, platform: str, problem: Problem, operands: Sequence[Any]
    ) -> Sequence[Any]:
        raise NotImplementedError

    def _lower(self, platform: str, ctx: Any, *operands: Any, **params: Any) -> Sequence[Any]:
        problem = self.problem(ctx.avals_in, params)
        reason = self.why_stock_in(ctx, platform, params)
        if reason and self.has_fallback:
            return mlir.lower_fun(self._run_fallback)(ctx, *operands, **params)
        if reason:
            raise NotImplementedError(f"{self.name}: {reason}, and it has no fallback")
        return self._emit(ctx, platform, problem, operands)

    def _run_fallback(self, *operands: Array, **params: Any) -> list[Array]:
        fallback = self._member_fallback
        if fallback is None:
            raise NotImplementedError(
                f"{self.name}: no kernel for this platform, and it has no fallback"
            )
        problem = self.problem(operands, params)
        shapes = (tuple(problem.sizes[dim] for dim in f.core) for f in self.signature.results)
        expected = list(zip(map(str, self.result_dtypes(problem)), shapes, strict=True))

        def member(*xs: Array) -> list[Array]:
            results = list(map(jnp.asarray, as_sequence(fallback(*xs, **problem.params))))
            if (actual := [(str(x.dtype), x.shape) for x in results]) != expected:
                raise TypeError(f"{self.name}: the fallback must return {expected}, got {actual}")
            return results

        return over_members(member, len(problem.batch_shape), *operands)
