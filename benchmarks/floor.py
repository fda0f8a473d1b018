"""The least time that a machine allows: a copy's, or that of the flops at its best rate."""

import functools
import operator
from collections.abc import Sequence

import jax
import numpy as np

from benchmarks.measure import median_seconds
from benchmarks.operation import Operation
from benchmarks.report import Row


def _gflops(dtype: str, gpu: bool) -> float:
    """The rate of one large product: cuBLAS's on a GPU, and NumPy's on a CPU."""
    n = 8192 if gpu else 2048
    a = np.random.default_rng(0).standard_normal((n, n)).astype(dtype)
    factor = jax.device_put(a) if gpu else a
    # XLA's own product is far slower than cuBLAS's in a run that has its tuning switched off.
    by_cublas = jax.jit(operator.matmul, compiler_options={"xla_gpu_enable_triton_gemm": False})
    multiply = by_cublas if gpu else operator.matmul
    seconds = median_seconds({"": lambda: jax.block_until_ready(multiply(factor, factor))}, 1)
    return 2 * n**3 / seconds[""] / 1e9


def add_to(rows: Sequence[Row], operations: Sequence[Operation], gpu: bool) -> None:
    """Gives a floor to each batch of real matrices whose operation has a usual flop count."""
    cubes = {operation.name: operation.flops_over_cube for operation in operations}
    gflops = functools.cache(functools.partial(_gflops, gpu=gpu))
    for row in rows:
        count, real = cubes[row["operation"]], row["dtype"].startswith("float")
        if count is not None and real and row["kind"] in ("batched", "blocked"):
            flops = count * row["shape"][-1] ** 3
            row["ns"]["floor"] = max(row["ns"]["copy"], flops / gflops(row["dtype"]))
