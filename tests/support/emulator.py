"""Lowers CPU programs as for CUDA, to the kernels built against tests/cuda_emulator."""

import functools

import jax
from jax.interpreters import mlir

from jaxkernels._src import custom_call, kernel, primitives, registry  # noqa: F401


def install():
    state, rows = registry._loader.load(str(registry.LIBRARY_FOLDER / "libjaxkernels_emulated.so"))
    for name, *_, handler in rows:
        jax.ffi.register_ffi_target(f"emulated_{name}", handler, platform="Host")
        jax.ffi.register_ffi_target_as_batch_partitionable(f"emulated_{name}")
    targets = {row[0]: registry.Target(*row[:-1]) for row in rows}
    registry.LIBRARIES["cuda"] = registry.Library(state, targets)

    emit = custom_call.emit
    custom_call.emit = lambda ctx, target, *rest: emit(ctx, f"emulated_{target}", *rest)
    for primitive, ours in kernel.KERNELS.items():
        mlir.register_lowering(primitive, functools.partial(ours._lower, "cuda"), "cpu")
