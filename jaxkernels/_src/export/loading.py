"""Calling a saved module from JAX."""

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike
from jaxlib.mlir.dialects import func

from jaxkernels._src.core import jax_compat, modules, registry
from jaxkernels._src.export import formats, fused_format, runnable
from jaxkernels._src.export.program import stored_as


class _Saved:
    """A module, as a primitive's parameter: hashed by identity and printed by name."""

    def __init__(self, path: Path, fuse: bool) -> None:
        self.name, self.data, self.fuse = str(path), path.read_bytes(), fuse
        if not self.data.startswith(formats.BYTECODE_MAGIC):
            raise ValueError("it is not StableHLO bytecode; pass it through upgrade first")
        with modules.context(), modules.failing_as("it is malformed"):
            module, _ = fused_format.read(self.data, None)
            targets = {target for target, _ in modules.custom_calls(module)}
            if not fuse and targets & fused_format.CODE_TARGETS:
                raise ValueError("it has no program without generated code, as fuse=False needs")
            signature = modules.main_function(module).type
            self.inputs = list(map(modules.array_spec, signature.inputs))
            self.outputs = list(map(modules.array_spec, signature.results))
            if missing := runnable.missing_targets(module, registry.LIBRARIES):
                raise ValueError(
                    f"it calls {', '.join(missing)}. Pass JAX's calls through upgrade first, and "
                    "load the libraries of your own targets."
                )

    def __repr__(self) -> str:
        return self.name

    def check(self, avals: Sequence[Any]) -> None:
        for spec in *self.inputs, *self.outputs:
            if jax.dtypes.canonicalize_dtype(spec.dtype) != spec.dtype:
                raise TypeError(f"{self} has {spec.dtype} arrays, which need jax_enable_x64")
        if len(avals) != len(self.inputs):
            raise TypeError(f"{self} takes {len(self.inputs)} arguments, got {len(avals)}")
        for position, (aval, spec) in enumerate(zip(avals, self.inputs, strict=True)):
            given = stored_as(aval)
            if (given.shape, given.dtype) != (spec.shape, spec.dtype):
                raise (TypeError if given.dtype != spec.dtype else ValueError)(
                    f"{self}: argument {position} must be {spec.dtype}{list(spec.shape)}, "
                    f"got {given.dtype}{list(given.shape)}"
                )


def _abstract_eval(*avals: Any, saved: _Saved) -> list[Any]:
    saved.check(avals)
    # Updating an operand's type keeps the axes over which it varies under `shard_map`.
    model = next((aval for aval in avals if aval.sharding.mesh.manual_axes), None)
    if model is None:
        return [jax.core.ShapedArray(spec.shape, spec.dtype) for spec in saved.outputs]
    return [
        model.update(
            shape=spec.shape,
            dtype=spec.dtype,
            weak_type=False,
            sharding=model.sharding.update(spec=PartitionSpec(*[None] * spec.ndim)),
        )
        for spec in saved.outputs
    ]


def _lower(ctx: Any, *operands: Any, saved: _Saved) -> Sequence[Any]:
    outer = ctx.module_context
    # An exported program goes to other machines, and `save` fuses it afresh.
    use_code = saved.fuse and len(outer.platforms) == 1 and not jax_compat.is_exporting(ctx)
    module, outcome = fused_format.read(saved.data, outer.platforms[0] if use_code else None)
    if use_code and outcome is fused_format.Prepared.UNFUSED:
        message = f"{saved} has no code for this machine, and runs unfused"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    result_types = modules.main_function(module).type.results
    name = mlir.merge_mlir_modules(outer.module, "saved_module", module, outer.symbol_table)
    return func.CallOp(result_types, name, list(operands)).results


_call_p = Primitive("jaxkernels_saved_module")
_call_p.multiple_results = True
_call_p.def_impl(functools.partial(jax_compat.apply_eagerly, _call_p))
_call_p.def_abstract_eval(_abstract_eval)
mlir.register_lowering(_call_p, _lower)
jax_compat.check_for_nans(_call_p)


def load(path: str | os.PathLike[str], *, fuse: bool = True) -> Callable[..., Any]:
    """A module from `save` or `upgrade` as a function, which may be called under `jax.jit`.

    It takes the module's arrays in order, and returns its one result or a tuple of them. It has no
    derivative: for gradients, serialise the `Exported`.

    Args:
      path: the module, which may hold machine code. Load only those that you trust.
      fuse: if false, the code that a fused module carries is ignored, and it runs unfused.

    Raises:
      ValueError: if the file is no such module, is damaged or too new, or calls a target that is
        not registered.
    """
    try:
        saved = _Saved(Path(path), bool(fuse))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error

    @jax.jit
    def saved_module(*arrays: ArrayLike) -> Array | tuple[Array, ...]:
        results = _call_p.bind(*jax_compat.match_manual_axes(*arrays), saved=saved)
        return results[0] if len(results) == 1 else tuple(results)

    return saved_module
