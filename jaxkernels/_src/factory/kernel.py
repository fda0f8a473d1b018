"""The primitive factory: abstract evaluation, batching and lowering from a core signature."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import batching, mlir
from jax.sharding import PartitionSpec

from jaxkernels._src import routing
from jaxkernels._src.core import jax_compat, registry
from jaxkernels._src.core.jax_compat import Primitive
from jaxkernels._src.core.problem import Dim, Problem, is_one
from jaxkernels._src.core.signature import Signature
from jaxkernels._src.factory import custom_call

KERNELS: dict[Primitive, "Kernel"] = {}


class Kernel:
    """A primitive that lowers to a registered target. Calling it returns a list of results.

    The batch axes of the operands broadcast against each other. One that the signature marks as
    shared reaches the target without being copied. A result `x` of type `any` takes its dtype from
    the parameter `x_dtype`.

    Args:
      target: the target's name. The registry supplies its signature, attributes and dtypes.
      fallback: the same function in stock JAX, for operands of one batch shape.
      sizes: gives the core dimensions that no operand fixes, from the others and the parameters.
      rewrite: is offered each call, and may return its results computed another way.
      signature: replaces the registry's, and then `dtypes` does too. No dtypes means any.
      name: the primitive's, if not the target's.
    """

    shown_operands = slice(None)  # Those that `explain` lists.

    def __init__(
        self,
        target: str,
        *,
        fallback: Callable[..., Sequence[Array]],
        sizes: Callable[..., Mapping[str, Dim]] | None = None,
        rewrite: Callable[..., Sequence[Array] | None] | None = None,
        signature: Signature | None = None,
        dtypes: tuple[str, ...] = (),
        name: str | None = None,
    ) -> None:
        if signature is None:
            registered = next(entry for entry in registry.targets() if entry.name == target)
            signature = Signature.parse(registered.signature, registered.attributes)
            dtypes = registered.dtypes
        self.target = target
        self.name = name or target
        self.dtypes = dtypes
        self.signature = signature
        self._fallback = fallback
        self._sizes = sizes
        self._rewrite = rewrite

        self.primitive = primitive = Primitive(self.name)
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(jax_compat.apply_eagerly, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        batching.primitive_batchers[primitive] = self._batch
        mlir.register_lowering(primitive, mlir.lower_fun(self._run_fallback))
        for platform in registry.LIBRARIES:
            mlir.register_lowering(primitive, functools.partial(self._lower, platform), platform)
        jax_compat.check_for_nans(primitive)
        KERNELS[primitive] = self

    def __call__(self, *operands: Array, **params: Any) -> list[Array]:
        ranks = [
            len(f.batch_shape(x)) for f, x in zip(self.signature.operands, operands, strict=True)
        ]
        aligned = [
            jax.lax.expand_dims(x, range(max(ranks) - rank)) if rank < max(ranks) else x
            for x, rank in zip(operands, ranks, strict=True)
        ]
        if self._rewrite and (results := self._rewrite(*aligned, **params)) is not None:
            return list(results)
        return self.primitive.bind(*jax_compat.match_manual_axes(*aligned), **params)

    def problem(self, avals: Sequence[Any], params: Mapping[str, Any]) -> Problem:
        """Checks the operands against the signature, and names their dimensions."""
        dtype = avals[0].dtype
        sizes: dict[str, Dim] = self.signature.fixed_sizes
        for field, aval in zip(self.signature.operands, avals, strict=True):
            subject = f"{self.name}: {field.name}"
            if self.dtypes and dtype.name not in self.dtypes:
                raise TypeError(f"{subject} must be one of {', '.join(self.dtypes)}, got {dtype}")
            if field.typing != "any" and aval.dtype != field.dtype(dtype):
                raise TypeError(f"{subject} must be {field.dtype(dtype)}, got {aval.dtype}")
            core = zip(field.core, field.core_shape(aval), strict=False)
            if aval.ndim < len(field.core) or any(sizes.setdefault(d, n) != n for d, n in core):
                named = {dim: size for dim, size in sizes.items() if not dim.isdigit()}
                raise ValueError(
                    f"{subject} must have shape (..., {', '.join(field.core)}) with {named}, "
                    f"got {aval.shape}"
                )
        if self._sizes:
            sizes.update(self._sizes(sizes, **params))
        shapes = [f.batch_shape(a) for f, a in zip(self.signature.operands, avals, strict=True)]
        return Problem(dtype, jnp.broadcast_shapes(*shapes), sizes, params)

    def why_stock(
        self, platform: str, avals: Sequence[Any], params: Mapping[str, Any]
    ) -> str | None:
        if self.dtypes and avals[0].dtype.name not in self.dtypes:
            return f"no kernel for {avals[0].dtype}"
        return self._why_fallback(platform, self.problem(avals, params))

    def why_stock_in(self, ctx: Any, platform: str, params: Mapping[str, Any]) -> str | None:
        """Like `why_stock`, for the call that `ctx` is lowering."""
        reason = self.why_stock(platform, ctx.avals_in, params)
        return reason or routing.why_no_targets(ctx, platform)

    def _why_fallback(self, platform: str, problem: Problem) -> str | None:
        return routing.why_stock(self.target, platform, problem)

    def _abstract_eval(self, *avals: Any, **params: Any) -> list[Any]:
        problem = self.problem(avals, params)
        batch_spec = self._batch_spec(avals, len(problem.batch_shape))
        # Updating an operand's type keeps its mesh and its manual axes.
        model = next((aval for aval in avals if not aval.sharding.mesh.empty), avals[0])
        return [
            model.update(
                shape=(*problem.batch_shape, *(problem.sizes[d] for d in field.core)),
                dtype=problem.params[f"{field.name}_dtype"]
                if field.typing == "any"
                else field.dtype(problem.dtype),
                weak_type=False,
                sharding=model.sharding.update(
                    spec=PartitionSpec(*batch_spec, *[None] * len(field.core))
                ),
            )
            for field in self.signature.results
        ]

    def _batch_spec(self, avals: Sequence[Any], rank: int) -> list[Any]:
        """How the results' batch axes are split over Explicit mesh axes."""
        merged: list[Any] = [None] * rank
        for field, aval in zip(self.signature.operands, avals, strict=True):
            for axis, mesh_axes in enumerate(aval.sharding.spec.partitions):
                if mesh_axes is None:
                    continue
                if axis >= rank or merged[axis] not in (None, mesh_axes):
                    raise TypeError(
                        f"{self.name}: {field.name} may be sharded only along batch axes, and as "
                        f"the other operands are; got {aval.sharding.spec}"
                    )
                merged[axis] = mesh_axes
        return merged

    def _batch(self, args: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
        moved = [
            x[None] if axis is None else jnp.moveaxis(x, axis, 0)
            for x, axis in zip(args, axes, strict=True)
        ]
        results = self(*moved, **params)
        return results, [0] * len(results)

    def _lower(self, platform: str, ctx: Any, *operands: Any, **params: Any) -> Sequence[Any]:
        if self.why_stock_in(ctx, platform, params):
            return mlir.lower_fun(self._run_fallback)(ctx, *operands, **params)
        problem = self.problem(ctx.avals_in, params)
        workspace = routing.cuda_workspace(self.target, problem) if platform == "cuda" else 0
        return custom_call.emit(ctx, self.target, self.signature, problem, operands, workspace)

    def _run_fallback(self, *operands: Array, **params: Any) -> list[Array]:
        """Maps the fallback over shared axes, so that stock JAX too sees what is shared."""
        for axis in range(len(self.signature.operands[0].batch_shape(operands[0]))):
            lone = [is_one(x.shape[axis]) for x in operands]
            if any(lone) and not all(lone):
                mapped = jax.vmap(
                    functools.partial(self._run_fallback, **params),
                    in_axes=tuple(None if is_lone else axis for is_lone in lone),
                    out_axes=axis,
                )
                pairs = zip(operands, lone, strict=True)
                return mapped(*(x.squeeze(axis) if is_lone else x for x, is_lone in pairs))
        return list(self._fallback(*operands, **params))
