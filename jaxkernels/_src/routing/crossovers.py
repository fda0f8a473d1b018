"""Where stock JAX's factorisations and transforms overtake ours."""

import math

from jaxkernels._src.core.problem import Problem, is_static

# On CUDA one block serves a matrix, whereas stock spreads a lone one over the GPU. These bounds lie
# between timings on an H100, at orders 64, 96 and 128 and batches of 1, 2 and 100.
_FEW = "stock is faster for so few matrices this large"


def _outgrows_shared_memory(problem: Problem, entries: int) -> bool:
    return entries * problem.dtype.itemsize > 200 * 1024


def lone_large_qr(problem: Problem) -> str | None:
    large = _outgrows_shared_memory(problem, problem.sizes["m"] * problem.sizes["n"])
    return _FEW if large and problem.batch == 1 else None


def few_large_eighs(problem: Problem) -> str | None:
    n, batch = problem.sizes["n"], problem.batch
    if _outgrows_shared_memory(problem, n * n):
        return "stock is faster where a matrix outgrows shared memory"
    # For one matrix, stock calls a slower routine.
    return _FEW if n > 104 and batch is not None and 1 < batch < 32 else None


def few_large_svds(problem: Problem) -> str | None:
    short, long = sorted(problem.sizes[letter] for letter in "mn")
    fewest = 2 if short > 80 or long > 4096 else 0
    if problem.dtype == "float64" and short > 112:
        fewest = 3
    return _FEW if problem.batch is not None and problem.batch < fewest else None


def few_large_eigs(problem: Problem) -> str | None:
    n, batch = problem.sizes["n"], problem.batch
    if batch is not None and n > 200 and batch < n / 64:
        return _FEW
    return None


def long_transforms(problem: Problem) -> str | None:
    """XLA's FFT vectorises within a transform, and ours only across them."""
    lengths = [problem.sizes[letter] for letter in "lmn"]
    if not is_static(*lengths):
        return None
    if "h" in problem.sizes:  # Reals are transformed as half as many complex numbers.
        lengths[-1] = max(lengths[-1] // 2, 1)
    if (longest := max(lengths)) <= 2048:
        return None
    if longest > 2**17:
        return "stock is faster for transforms this long"
    if problem.batch is not None and problem.batch * math.prod(lengths) < 8 * longest:
        return "stock is faster for so few transforms this long"
    return None
