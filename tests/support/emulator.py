"""Lowers CPU programs as for CUDA, to the kernels built against tests/cuda_emulator."""

import functools

import jax
import numpy as np
from jax.interpreters import mlir

from jaxkernels import linalg
from jaxkernels._src import routing
from jaxkernels._src.core import registry
from jaxkernels._src.factory import custom_call, kernel
from jaxkernels._src.primitives import every  # noqa: F401


def install():
    path = str(registry.LIBRARY_FOLDER / "libjaxkernels_emulated.so")
    state, rows = registry.loader.load(path)
    for name, *_, handler in rows:
        jax.ffi.register_ffi_target(f"emulated_{name}", handler, platform="Host")
        jax.ffi.register_ffi_target_as_batch_partitionable(f"emulated_{name}")
    targets = {row[0]: registry.Target(*row[:-1]) for row in rows}
    registry.LIBRARIES["cuda"] = registry.Library(state, targets, path)

    # Otherwise a rule for CUDA in a CPU's module counts as offloaded, and lowers to stock.
    why_no_targets = routing.why_no_targets
    routing.why_no_targets = lambda ctx, platform: why_no_targets(ctx, "cpu")

    emit = custom_call.emit
    custom_call.emit = lambda ctx, target, *rest: emit(ctx, f"emulated_{target}", *rest)
    for primitive, ours in kernel.KERNELS.items():
        mlir.register_lowering(primitive, functools.partial(ours._lower, "cuda"), "cpu")

    lowered = jax.jit(linalg.inv).lower(np.eye(3)).as_text()
    assert "@emulated_jaxkernels_inv" in lowered, "the tests would not reach the emulator"
