"""Which products are worth taking from XLA for our small kernels."""

import functools
from collections.abc import Callable

import jax

from jaxkernels._src.core.problem import Problem, is_static

_XLA_PRODUCT = "XLA is faster at this size, or too close to risk a fusion"
_FUSED_PRODUCT = "XLA fuses it with its neighbours"
# What a symbolic batch counts as.
_LARGE_BATCH = 2**20
# On a CPU, XLA compiles a loop that touches fewer bytes into one function, unless it holds a custom
# call. Since JAX 0.12 a library's product is slow there too.
_WHOLE_LOOP_BYTES = 1024 if jax.__version_info__ < (0, 12) else 0
# Since JAX 0.12, XLA's own loops for a CPU are as fast as our kernel if their sums are short.
_FAST_LOOPS = jax.__version_info__ >= (0, 12)


def _why_xla_product(pays: Callable[..., bool], problem: Problem) -> str | None:
    m, k, n = (problem.sizes[letter] for letter in "mkn")
    if not is_static(m, k, n):
        return "its matrices have a symbolic size"
    if k <= 1 or m * n <= 1:
        return _FUSED_PRODUCT
    batch = _LARGE_BATCH if problem.batch is None else problem.batch
    return None if pays(problem, batch, m, k, n) else _XLA_PRODUCT


def _beats_loops(batch: int, m: int, k: int, n: int) -> bool:
    """For the real products that XLA compiles loops for, and can fuse."""
    if min(m, n) == 1:
        return not _FAST_LOOPS and max(m, k, n) <= 16 and (n > 1 or k < 8)
    if k > 3:  # The result is at most 3 by 3.
        return k > (32 if _FAST_LOOPS else 0) and (k <= 512 or batch >= 4)
    return m == k == n if _FAST_LOOPS else n <= 32


def _host_product_pays(problem: Problem, batch: int, m: int, k: int, n: int) -> bool:
    """Measured on a Zen 3 with JAX 0.11.2 and 0.12.2, alone and beside elementwise operations."""
    shortest, middle, longest = sorted((m, k, n))
    real, shared = problem.dtype.kind == "f", problem.params["shared"]
    if m >= 4096 and max(k, n) <= 16 and n >= 3:  # Many rows, and one small matrix for all.
        return not (real and _FAST_LOOPS and k <= 3)
    if middle > (48 if problem.dtype == "float64" else 96):
        return False
    if shared and (longest > 512 or (min(m, n) < 4 and longest > 8)):
        return False
    # For all but these XLA calls a library, which is slowest below 8.
    if real and (min(m, n) == 1 or min(k, max(m, n)) <= 3):
        return batch * m * k * n >= 2**16 and _beats_loops(batch, m, k, n)
    if longest > 512 and not (real and max(middle, n) <= 16):
        return False
    if real and max(m, k) <= 4 and n > 64:  # Our tiles write such long rows in many passes.
        return False
    if batch * (m * k + k * n + m * n) * problem.dtype.itemsize < _WHOLE_LOOP_BYTES:
        return False
    if longest < 8:
        return batch > 1 or min(m, n) > 1
    return batch >= (4 if shortest < 8 else 16)


def _cuda_product_pays(problem: Problem, batch: int, m: int, k: int, n: int) -> bool:
    """Measured on an H100, alone and followed by an addition, which XLA fuses into its own."""
    longest = 7 if problem.params["shared"] else 16 if problem.dtype == "complex64" else 8
    if min(m, n) == 1 or max(m, k, n) > longest:
        return False
    # A custom call is dearer to launch than a fusion, so it must run for some microseconds.
    if problem.dtype == "float32":
        return batch * (m * k + k * n + m * n) >= 2**23
    return batch >= (2**13 if problem.dtype.kind == "c" else 2**15)


why_not_on_host = functools.partial(_why_xla_product, _host_product_pays)
why_not_on_cuda = functools.partial(_why_xla_product, _cuda_product_pays)


def why_dot_general_stays(platform: str, problem: Problem) -> str | None:
    """For products that our kernel wins too narrowly to risk a fusion in someone's program."""
    return _XLA_PRODUCT if platform == "cuda" and problem.dtype == "float32" else None
