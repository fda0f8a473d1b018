"""A module, with what its calling convention leaves unsaid."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.export import Exported
from jax.extend.mlir import deserialize_portable_artifact
from jax.interpreters.mlir import ir

from jaxkernels._src.core import modules, registry


@dataclasses.dataclass(frozen=True)
class Program:
    module: Any
    # If there are several, the module's first argument is an index into them.
    platforms: Sequence[str] = ()
    # By position, the function's arguments that the module does not take.
    unused: Mapping[int, jax.ShapeDtypeStruct] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, exported: Exported) -> "Program":
        unused = {
            position: stored_as(aval)
            for position, aval in enumerate(exported.in_avals)
            if position not in exported.module_kept_var_idx
        }
        return cls(parse(exported.mlir_module_serialized), exported.platforms, unused)

    def choose_platform(self, platform: str | None) -> str:
        if platform is None:
            platform = "cpu" if not self.platforms or "cpu" in self.platforms else self.platforms[0]
        if platform not in registry.LIBRARIES:
            raise ValueError(f"the runner's platforms are cpu and cuda, not {platform!r}")
        return platform


def stored_as(array: Any) -> jax.ShapeDtypeStruct:
    """The shape and dtype that a module has for an array. They differ for a random key."""
    spec = jax.ShapeDtypeStruct(array.shape, array.dtype)
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        return jax.eval_shape(jax.random.key_data, spec)
    return spec


def parse(bytecode: bytes) -> Any:
    with modules.failing_as("the StableHLO bytecode is truncated, damaged or too new for this JAX"):
        return deserialize_portable_artifact(bytecode, ir.Context.current)
