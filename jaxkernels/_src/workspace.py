"""Workspace for CUDA kernels whose matrices may not fit in shared memory."""

from jaxkernels._src.problem import Problem

# What a block may count on across GPUs, less what the kernels keep beside their matrices.
_ALWAYS_SHARED = 80 * 1024
# One block for each multiprocessor of a large GPU. A kernel makes do with any number of slots.
_MOST_SLOTS = 132


def slots(problem: Problem, elements: int) -> int:
    """Bytes for blocks that each keep `elements` numbers, as csrc/cuda/teams.h lays them out."""
    slot = elements * problem.dtype.itemsize
    if slot <= _ALWAYS_SHARED:
        return 0
    batch = problem.batch
    return (slot + 256) * (_MOST_SLOTS if batch is None else min(batch, _MOST_SLOTS))


def one_matrix(problem: Problem) -> int:
    """For Cholesky and LU, which keep one matrix with its rows padded to the width of a tile."""
    n = problem.sizes["n"]
    m = problem.sizes.get("m", n)
    return 0 if max(m, n) <= 64 else slots(problem, m * 129)
