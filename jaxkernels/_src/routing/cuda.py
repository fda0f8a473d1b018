"""Where stock JAX is faster on a GPU, measured on an H100. csrc/cuda/tuning.h has the rest.

One block serves a small matrix, whereas stock spreads a lone one over the GPU. The bounds for that
lie between timings at orders 64, 96 and 128 and batches of 1, 2 and 100. For other GPUs they are
scaled by size and float64 rate, which is an estimate. The bounds for large matrices lie between
timings on an H200, at orders 160 to 1,024 and batches of 1, 8 and 2^26 entries.
"""

import functools
import warnings
from collections.abc import Callable

import jax

from jaxkernels._src.core import cuda_needs, registry
from jaxkernels._src.core.problem import Problem, is_static
from jaxkernels._src.routing import products

_FEW = "stock is faster for so few matrices this large"
_MEASURED_MULTIPROCESSORS = 132
# A lone block mostly waits for memory and barriers, until float64 is this much slower than float32.
_HIDDEN_SLOWDOWN = 16


@functools.cache
def why_unsupported() -> str | None:
    """Warns the first time that it finds a reason."""
    if reason := cuda_needs.local_gpu().unsupported:
        warnings.warn(f"jaxkernels leaves the GPU to stock JAX: {reason}", RuntimeWarning, 2)
    return reason


def needs(target: str, problem: Problem, *, portable: bool) -> cuda_needs.Needs:
    library = registry.LIBRARIES["cuda"]
    return cuda_needs.ask(library.path, library.targets[target], problem, portable=portable)


def _as_if_on_h100(problem: Problem, order: int) -> float:
    """The order that keeps a block as long, beside stock's launches."""
    double = problem.dtype.name in ("float64", "complex128")
    slowdown = cuda_needs.local_gpu().float64_slowdown / _HIDDEN_SLOWDOWN if double else 1
    return order * max(slowdown, 1) ** (1 / 3)


def _fewer_than(problem: Problem, members: float) -> bool:
    """A smaller GPU is full sooner, but never with one member."""
    share = cuda_needs.local_gpu().multiprocessors / _MEASURED_MULTIPROCESSORS
    return problem.batch is not None and problem.batch < max(members * share, min(members, 2))


def _outgrows_shared_memory(target: str, problem: Problem) -> bool:
    return needs(target, problem, portable=False).workspace_bytes > 0


def _few_or_huge(problem: Problem, order: int, *, fewest: float, largest: int = 1024) -> str | None:
    """For a large matrix, which takes a sequence of launches however small the batch."""
    if order > largest:
        return f"stock serves orders above {largest}"
    return _FEW if problem.batch is not None and problem.batch < fewest else None


def _method(target: str, problem: Problem) -> str | None:
    return needs(target, problem, portable=False).method


def _large_cholesky(target: str, problem: Problem) -> str | None:
    if not _method(target, problem):
        return None
    return _few_or_huge(problem, problem.sizes["n"], fewest=2)


def _large_lu(target: str, problem: Problem) -> str | None:
    if not _method(target, problem):
        return None
    order = max(problem.sizes["n"], problem.sizes.get("m", 0))
    return _few_or_huge(problem, order, fewest=8 if order >= 256 else 128)


def _large_substitution(target: str, problem: Problem) -> str | None:
    method, n = _method(target, problem), problem.sizes["n"]
    if method == "by vector":
        return _few_or_huge(problem, n, fewest=8)
    return _few_or_huge(problem, n, fewest=256, largest=512) if method else None


def _large_reflectors(target: str, problem: Problem) -> str | None:
    if not _method(target, problem):
        return None
    short, long = sorted(problem.sizes[letter] for letter in "mn")
    return _few_or_huge(problem, short, fewest=max(long / 128, 2))


def _few_large_qrs(target: str, problem: Problem) -> str | None:
    slow = _as_if_on_h100(problem, min(problem.sizes["m"], problem.sizes["n"])) > 160
    large = slow or _outgrows_shared_memory(target, problem)
    return _FEW if large and problem.batch == 1 else _large_reflectors(target, problem)


def _few_large_eighs(target: str, problem: Problem) -> str | None:
    if _method(target, problem) and problem.dtype.kind == "f":
        return _few_or_huge(problem, problem.sizes["n"], fewest=1024, largest=256)
    if _outgrows_shared_memory(target, problem):
        return "stock is faster where a matrix outgrows shared memory"
    large = _as_if_on_h100(problem, problem.sizes["n"]) > 104
    # For one matrix, stock calls a slower routine.
    return _FEW if large and problem.batch != 1 and _fewer_than(problem, 32) else None


def _few_large_svds(target: str, problem: Problem) -> str | None:
    short, long = sorted(problem.sizes[letter] for letter in "mn")
    if _method(target, problem):
        return _few_or_huge(problem, short, fewest=max(long / 512, 2))
    order = _as_if_on_h100(problem, short)
    fewest = 2 if order > 80 or long > 4096 else 0
    return _FEW if _fewer_than(problem, fewest) else None


def _few_large_eigs(problem: Problem) -> str | None:
    """Stock copies each matrix to the CPU, whatever the GPU's size."""
    order = _as_if_on_h100(problem, problem.sizes["n"])
    few = problem.batch is not None and problem.batch < order / 64
    return _FEW if few and order > 200 else None


def _large_exponentials(problem: Problem) -> str | None:
    """XLA spreads each product over the GPU. With several devices it would make too many."""
    n = problem.sizes["n"]
    if problem.batch != 1 and jax.device_count() > 1:
        return None
    if n * n * problem.dtype.itemsize > 96 << 10:
        return "stock is faster where a matrix outgrows shared memory"
    return _FEW if _as_if_on_h100(problem, n) > 96 and _fewer_than(problem, 16) else None


def _product_pays(problem: Problem, batch: int, m: int, k: int, n: int) -> bool:
    """Measured alone and followed by an addition, which XLA fuses into its own product."""
    longest = 7 if problem.params["shared"] else 16 if problem.dtype == "complex64" else 8
    if min(m, n) == 1 or max(m, k, n) > longest:
        return False
    # A custom call is dearer to launch than a fusion, so it must run for some microseconds.
    share = cuda_needs.local_gpu().multiprocessors / _MEASURED_MULTIPROCESSORS
    if problem.dtype == "float32":
        return max(m, k, n) > 2 and batch * (m * k + k * n + m * n) >= 2**23 * share
    return batch >= (2**13 if problem.dtype.kind == "c" else 2**15) * share


def why_dot_general_stays(problem: Problem) -> str | None:
    """For products that our kernel wins too narrowly to risk a fusion in someone's program."""
    return products.XLA_IS_FASTER if problem.dtype == "float32" else None


def why_tridiagonal_solve_stays(problem: Problem) -> str | None:
    """One thread of ours eliminates a whole system, which cuSPARSE splits. An estimate."""
    n = problem.sizes["n"]
    return _FEW if is_static(n) and n > 256 and _fewer_than(problem, n / 64) else None


def _each(
    rule: Callable[[str, Problem], str | None], *names: str
) -> dict[str, Callable[[Problem], str | None]]:
    return {f"jaxkernels_{name}": functools.partial(rule, f"jaxkernels_{name}") for name in names}


SLOWER: dict[str, Callable[[Problem], str | None]] = {
    **_each(_few_large_qrs, "geqrf", "orgqr", "qr"),
    **_each(_large_reflectors, "ormqr"),
    **_each(_large_cholesky, "potrf"),
    **_each(_large_lu, "getrf", "gesv", "inv", "det", "slogdet"),
    **_each(_large_substitution, "trsm", "potrs", "getrs"),
    **_each(_few_large_eighs, "syevd"),
    **_each(_few_large_svds, "gesdd"),
    "jaxkernels_lu_pivots_to_permutation": lambda problem: _few_or_huge(
        problem, problem.sizes["n"], fewest=0
    ),
    "jaxkernels_geev": _few_large_eigs,
    "jaxkernels_expm": _large_exponentials,
    "jaxkernels_matmul": functools.partial(products.why_xla_product, _product_pays),
}
