"""Workspace for the CUDA kernels in csrc/cuda/schur, whose slot.h has the same layout."""

from jaxkernels._src.problem import Problem
from jaxkernels._src.workspace import slots


def _slots(problem: Problem, *, vectors: bool) -> int:
    """The matrix, its Schur vectors if they are needed, and three lists."""
    n = problem.sizes["n"]
    return slots(problem, (2 if vectors else 1) * n * (n | 1) + 3 * n + 2)


def gehrd(problem: Problem) -> int:
    return _slots(problem, vectors=False)


def gees(problem: Problem) -> int:
    return _slots(problem, vectors=problem.sizes["p"] > 0)


def geev(problem: Problem) -> int:
    return _slots(problem, vectors=problem.sizes["p"] > 0 or problem.sizes["q"] > 0)
