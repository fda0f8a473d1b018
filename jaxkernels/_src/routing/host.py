"""Where stock JAX is faster on a CPU, measured on a Zen 3 with JAX 0.11.2 and 0.12.2.

csrc/host/tuning.h has the choices inside the targets, which take any size.
"""

import functools
import math
from collections.abc import Callable

import jax

from jaxkernels._src.core.problem import Problem, is_static
from jaxkernels._src.routing import products

# A Euclidean norm of this few entries is written out term by term. A longer one first
# tries without scaling, if the array is large enough to pay for the branch.
MOST_UNROLLED_TERMS = 16
FEWEST_ENTRIES_TO_BRANCH = 4096

# XLA compiles a loop that touches fewer bytes into one function, unless it holds a custom
# call. Since JAX 0.12 a library's product is slow there too.
_WHOLE_LOOP_BYTES = 1024 if jax.__version_info__ < (0, 12) else 0
# Since JAX 0.12, XLA's own loops are as fast as our kernel if their sums are short.
_FAST_LOOPS = jax.__version_info__ >= (0, 12)


def _beats_loops(batch: int, m: int, k: int, n: int) -> bool:
    """For the real products that XLA compiles loops for, and can fuse."""
    if min(m, n) == 1:
        return not _FAST_LOOPS and max(m, k, n) <= 16 and (n > 1 or k < 8)
    if k > 3:  # The result is at most 3 by 3.
        return k > (32 if _FAST_LOOPS else 0) and (k <= 512 or batch >= 4)
    return m == k == n if _FAST_LOOPS else n <= 32


def _product_pays(problem: Problem, batch: int, m: int, k: int, n: int) -> bool:
    """Measured alone and beside elementwise operations."""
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
    if longest >= 8:
        return batch >= (4 if shortest < 8 else 16)
    if real and _FAST_LOOPS:  # Then XLA compiles loops for these too.
        return batch * m * k * n >= (2**18 if m * k * n <= 64 else 2**13)
    return batch > 1 or min(m, n) > 1


def _long_transforms(problem: Problem) -> str | None:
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


def _long_cosines(problem: Problem) -> str | None:
    n, width = problem.sizes["n"], problem.sizes["w"]
    sizes = {"l": 1, "m": 1, "n": n, "h": n // 2 + 1}
    return _long_transforms(Problem(problem.dtype, (*problem.batch_shape, width), sizes, {}))


def _beyond_unblocked(problem: Problem) -> str | None:
    """For the targets that have no LAPACK form, although stock JAX has one."""
    sides = problem.sizes.get("m", problem.sizes["n"]), problem.sizes["n"]
    if not is_static(*sides) or problem.batch is None:
        return None
    largest = 24 if problem.batch < 4 else 96
    return "stock is faster for matrices this large" if math.prod(sides) > largest**2 else None


SLOWER: dict[str, Callable[[Problem], str | None]] = {
    "jaxkernels_geqp3": _beyond_unblocked,
    "jaxkernels_sytrd": _beyond_unblocked,
    "jaxkernels_matmul": functools.partial(products.why_xla_product, _product_pays),
    "jaxkernels_fft": _long_transforms,
    "jaxkernels_rfft": _long_transforms,
    "jaxkernels_irfft": _long_transforms,
    "jaxkernels_dct": _long_cosines,
}
