"""The primitive for a Triton kernel: it compiles a cubin, and hands it to our launcher."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxkernels._src import routing
from jaxkernels._src.core import registry
from jaxkernels._src.core.problem import Problem, is_one, is_static
from jaxkernels._src.core.signature import Signature
from jaxkernels._src.extend.user_kernel import Settings, Sizes, UserKernel
from jaxkernels._src.factory import custom_call
from jaxkernels._src.triton import compiler
from jaxkernels._src.triton.binding import MOST_PROGRAMS, OPTIONS, Binding, Recipe
from jaxkernels._src.triton.sources import TYPICAL_CAPABILITY

_VERSION = 1  # Of the launcher's attributes.

# A batch is launched in parts if its programs would need more global scratch memory than this.
_MOST_SCRATCH_BYTES = 64 << 20


def _local_capability() -> int | None:
    try:
        device = jax.local_devices(backend="cuda")[0]
    except RuntimeError:
        return None
    return int(device.compute_capability.replace(".", ""))


class TritonKernel(UserKernel):
    def __init__(
        self,
        recipe: Recipe,
        compute_capability: int | None,
        fallback: Callable[..., Any] | None,
        sizes: Sizes | None,
    ) -> None:
        self._recipe = recipe
        self._capability = compute_capability
        self._bind = functools.lru_cache(maxsize=64)(recipe.bind)
        super().__init__(
            registry.CUBIN_LAUNCHER,
            recipe.signature,
            fallback=fallback,
            sizes=sizes,
            name=recipe.source.name,
        )

    def settle(self, keywords: Mapping[str, Any]) -> Settings:
        known = {*self._recipe.source.parameter_names, *OPTIONS, *self.dtype_settings}
        if unknown := set(keywords) - known:
            raise TypeError(f"{self.name} has no parameter {min(unknown)}")
        return super().settle(keywords)

    def problem(self, avals: Sequence[Any], params: Mapping[str, Any]) -> Problem:
        problem = super().problem(avals, params)
        dtypes = self.result_dtypes(problem)
        for operand, result in self._recipe.aliases.items():
            if avals[operand].dtype != dtypes[result]:
                raise TypeError(
                    f"{self.name}: operand {operand} is {avals[operand].dtype}, so it cannot be "
                    f"aliased to result {result}, which is {dtypes[result]}"
                )
        if is_static(*problem.sizes.values()):
            self.binding(avals, problem)  # Checks the call against the IR.
        return problem

    def binding(self, avals: Sequence[Any], problem: Problem) -> Binding:
        dtypes = (*(aval.dtype for aval in avals), *self.result_dtypes(problem))
        sizes = Settings({dim: n for dim, n in problem.sizes.items() if not dim.isdigit()})
        capability = self._capability or _local_capability() or TYPICAL_CAPABILITY
        return self._bind(dtypes, sizes, problem.params, capability)

    def _why_fallback(self, platform: str, problem: Problem) -> str | None:
        if platform != "cuda":
            return f"a Triton kernel runs on CUDA, not {platform}"
        if not is_static(*problem.sizes.values()):
            return "a Triton kernel needs static core dimensions"
        library = registry.LIBRARIES["cuda"]
        # A module that will run elsewhere does not need the launcher here.
        runs_here = not routing.EXPORTING_TARGETS.value and _local_capability()
        if registry.CUBIN_LAUNCHER not in library.targets and runs_here:
            return f"the cuda kernels are {library.state}"
        return None

    def _emit(
        self, ctx: Any, platform: str, problem: Problem, operands: Sequence[Any]
    ) -> Sequence[Any]:
        capability = self._capability or _local_capability()
        if capability is None:
            raise ValueError(
                f"{self.name}: there is no GPU to compile for; pass compute_capability, such as 90"
            )
        binding = self.binding(ctx.avals_in, problem)
        signature = self._with_sharing(ctx.avals_in)
        fields = (*signature.operands, *signature.results)
        counts = [math.prod(problem.sizes[dim] for dim in field.core) for field in fields]
        avals = (*ctx.avals_in, *ctx.avals_out)
        extents = [count * aval.dtype.itemsize for count, aval in zip(counts, avals, strict=True)]
        strides = [0 if f.shared else extent for f, extent in zip(fields, extents, strict=True)]

        depth = max(binding.grid[2], 1)
        text = binding.module.specialized(
            binding.divisibilities,
            {i: counts[buffer] for i, buffer in binding.buffers.items() if strides[buffer]},
            None if problem.batch == 1 else depth,
        )
        is_ttgir = binding.module.num_warps is not None
        cubin = compiler.compile_module(text, is_ttgir, capability, binding.options)

        members = min(problem.batch or MOST_PROGRAMS[2], MOST_PROGRAMS[2] // depth)
        scratch = cubin.scratch_bytes * math.prod(binding.grid)
        if scratch:
            members = max(1, min(members, _MOST_SCRATCH_BYTES // scratch))
            extents.append(scratch * members)
            strides.append(0)

        # Each is a size and a value, or 0 and a buffer. Triton appends pointers to its scratch
        # memory and its profiler's.
        null = (8, 0)
        parameters = [
            (0, binding.buffers[i]) if i in binding.buffers else _literal(binding.scalars[i])
            for i in range(len(binding.module.parameters))
        ] + [(0, len(fields)) if scratch else null, null]
        arrays = {
            "grid": binding.grid,
            "extents": extents,
            "strides": strides,
            "parameter_bytes": [size for size, _ in parameters],
            "parameter_values": [value for _, value in parameters],
        }
        attributes = {
            "version": _VERSION,
            "cubin": cubin.code,
            "entry": cubin.entry,
            "compute_capability": capability,
            "threads": cubin.threads,
            "shared_bytes": cubin.shared_bytes,
            "batch_rank": len(problem.batch_shape),
            "members_per_launch": members,
            **{name: np.array(values, np.int64) for name, values in arrays.items()},
        }
        aliases = self._recipe.aliases
        return custom_call.emit(
            ctx,
            registry.CUBIN_LAUNCHER,
            signature,
            problem,
            operands,
            scratch * members,
            attributes,
            aliases,
        )

    def _with_sharing(self, avals: Sequence[Any]) -> Signature:
        """Marks as shared the operands that serve the whole batch. Others are copied as needed."""
        operands = tuple(
            dataclasses.replace(
                field,
                shared=i not in self._recipe.aliases and all(map(is_one, field.batch_shape(aval))),
            )
            for i, (field, aval) in enumerate(zip(self.signature.operands, avals, strict=True))
        )
        return dataclasses.replace(self.signature, operands=operands)


def _literal(value: bytes) -> tuple[int, int]:
    return len(value), int.from_bytes(value, "little", signed=True)
