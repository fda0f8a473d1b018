"""Workspace for CUDA kernels whose matrices may not fit in shared memory."""

from jaxkernels._src.core.problem import Problem

# What a block may count on across GPUs, less what the kernels keep beside their matrices.
_ALWAYS_SHARED = 80 * 1024
# One block for each multiprocessor of a large GPU. A kernel makes do with any number of slots.
_MOST_SLOTS = 132


def slots(problem: Problem, elements: int) -> int:
    """Bytes for blocks that each keep `elements` numbers, as csrc/cuda/teams.h lays them out."""
    if elements * problem.dtype.itemsize <= _ALWAYS_SHARED:
        return 0
    return _slot_bytes(problem, elements)


def _slot_bytes(problem: Problem, elements: int) -> int:
    count = _MOST_SLOTS if problem.batch is None else min(problem.batch, _MOST_SLOTS)
    return (elements * problem.dtype.itemsize + 256) * count


def one_matrix(problem: Problem) -> int:
    """For Cholesky and LU, which keep one matrix with its rows padded to the width of a tile."""
    n = problem.sizes["n"]
    m = problem.sizes.get("m", n)
    return 0 if max(m, n) <= 64 else slots(problem, m * 129)


def _team_slots(problem: Problem, rows: int, columns: int) -> int:
    """For csrc/cuda/decompositions, where up to 32 KiB of vectors share the matrix's memory."""
    elements = rows * (columns | 1) + 1
    if elements * problem.dtype.itemsize <= _ALWAYS_SHARED - 32 * 1024:
        return 0
    return _slot_bytes(problem, elements)


def geqrf(problem: Problem) -> int:
    return _team_slots(problem, problem.sizes["m"], problem.sizes["n"])


def orgqr(problem: Problem) -> int:
    return _team_slots(problem, problem.sizes["m"], problem.sizes["n"])


def ormqr(problem: Problem) -> int:
    """The reflectors, beside a panel of the vectors that they act on."""
    m, k = problem.sizes["m"], problem.sizes["k"]
    return _team_slots(problem, m, k + min(max(8192 // max(m, 1), 1), 64))


def qr(problem: Problem) -> int:
    return _team_slots(problem, problem.sizes["m"], max(problem.sizes["n"], problem.sizes["p"]))


def syevd(problem: Problem) -> int:
    return _team_slots(problem, problem.sizes["n"], problem.sizes["n"])


def gesdd(problem: Problem) -> int:
    """The matrix, stood upright and widened to its long vectors, above the short ones."""
    m, n, p, q = (problem.sizes[letter] for letter in "mnpq")
    short = min(m, n)
    return _team_slots(problem, max(m, n) + (short if p or q else 0), max(short, p, q))


def _schur_slots(problem: Problem, *, vectors: bool) -> int:
    """As in csrc/cuda/schur/slot.h: the matrix, its Schur vectors if needed, and three lists."""
    n = problem.sizes["n"]
    return slots(problem, (2 if vectors else 1) * n * (n | 1) + 3 * n + 2)


def gehrd(problem: Problem) -> int:
    return _schur_slots(problem, vectors=False)


def gees(problem: Problem) -> int:
    return _schur_slots(problem, vectors=problem.sizes["p"] > 0)


def geev(problem: Problem) -> int:
    return _schur_slots(problem, vectors=problem.sizes["p"] > 0 or problem.sizes["q"] > 0)
