"""What the runner can run."""

from collections.abc import Collection
from typing import Any

import numpy as np
from jax.extend.mlir import serialize_portable_artifact
from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from jaxkernels._src.core import modules, registry

# The newest that xla-cpu-pjrt 0.0.1 reads. JAX's CUDA plugins are all newer.
STABLEHLO_VERSION = "1.13.3"

# XLA's compiler replaces these itself, so they need no handler.
_BUILT_IN = frozenset({"ApproxTopK", "TopK", "mhlo.erf", "mhlo.tan", "mhlo.topk"})

CALLBACK_ADVICE = (
    "A saved program cannot call Python. Remove jax.debug.print and other callbacks. For equinox's "
    "runtime errors, pass throw=False to diffrax, optimistix or lineax and return the result code, "
    "and set EQX_ON_ERROR=nan for any that remain."
)


def missing_targets(module: Any, platforms: Collection[str]) -> list[str]:
    """The targets that the module calls and that none of the platforms has."""
    known = {t.name for t in registry.targets() if registry.PLATFORMS[t.platform] in platforms}
    known |= {registry.CUBIN_LAUNCHER} if "cuda" in platforms else set()
    return sorted({target for target, _ in modules.custom_calls(module)} - known - _BUILT_IN)


def fill_allocations(module: Any) -> None:
    """`lax.empty` and `scan` ask for uninitialised arrays, which xla-cpu-pjrt cannot give."""
    for target, op in modules.custom_calls(module):
        if target == "AllocateBuffer":
            with ir.InsertionPoint(op):
                zero = mlir.ir_constant(np.zeros((), modules.array_spec(op.result.type).dtype))
                zeros = stablehlo.broadcast_in_dim(op.result.type, zero, [])
            modules.replace(op, [zeros])


def serialize(module: Any) -> bytes:
    with modules.failing_as(f"the module does not fit the runner's StableHLO {STABLEHLO_VERSION}"):
        return serialize_portable_artifact(module, STABLEHLO_VERSION)
