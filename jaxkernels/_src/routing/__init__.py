"""Which calls our targets serve, and which lower to stock JAX. This folder has every threshold.

Host targets take any size. The choices inside them are in csrc/host/*tuning.h.
"""

from collections.abc import Callable
from typing import Any

import jax

from jaxkernels._src.core import jax_compat, registry
from jaxkernels._src.core.problem import Problem, is_static
from jaxkernels._src.routing import crossovers, products
from jaxkernels._src.routing.limits import CUDA_LIMITS, Limit

# True inside `jaxkernels.export.export`.
EXPORTING_TARGETS = jax.make_user_context(False)


# A solve with more right-hand sides than this, and than rows, is split into two calls.
MOST_FUSED_COLUMNS = 32

# On a CPU, a Euclidean norm of this few entries is written out term by term. A longer one first
# tries without scaling, if the array is large enough to pay for the branch. Measured on a Zen 3.
MOST_UNROLLED_TERMS = 16
FEWEST_ENTRIES_TO_BRANCH = 4096


# Calls within CUDA_LIMITS that stock serves faster.
CUDA_SLOWER: dict[str, Callable[[Problem], str | None]] = {
    "jaxkernels_geqrf": crossovers.lone_large_qr,
    "jaxkernels_orgqr": crossovers.lone_large_qr,
    "jaxkernels_qr": crossovers.lone_large_qr,
    "jaxkernels_syevd": crossovers.few_large_eighs,
    "jaxkernels_gesdd": crossovers.few_large_svds,
    "jaxkernels_geev": crossovers.few_large_eigs,
    "jaxkernels_matmul": products.why_not_on_cuda,
}

# Likewise for Host targets.
HOST_SLOWER: dict[str, Callable[[Problem], str | None]] = {
    "jaxkernels_matmul": products.why_not_on_host,
    "jaxkernels_fft": crossovers.long_transforms,
    "jaxkernels_rfft": crossovers.long_transforms,
    "jaxkernels_irfft": crossovers.long_transforms,
}

# Outside Python there are no stock kernels to fall back on, except for these, which XLA has itself.
BUILT_INTO_XLA = {"jaxkernels_matmul"}


def why_stock(target: str, platform: str, problem: Problem) -> str | None:
    """The reason that a call lowers to stock JAX, or None if our target serves it."""
    library = registry.LIBRARIES.get(platform)
    if library is None:
        return f"no kernels for {platform}"
    if not library.targets:
        return f"the {platform} kernels are {library.state}"
    if target not in library.targets:
        return f"no {platform} kernel"
    if platform != "cuda":
        return _why_slower(HOST_SLOWER, target, problem)
    limit = CUDA_LIMITS.get(target)
    # Under a Limit, the number of right-hand sides may be symbolic.
    letters = limit.dims if isinstance(limit, Limit) else problem.sizes
    if not is_static(*(problem.sizes[letter] for letter in letters)):
        return "the CUDA kernel needs a static matrix size"
    if limit and (reason := limit.exceeded_by(problem)):
        return reason
    return _why_slower(CUDA_SLOWER, target, problem)


def _why_slower(
    rules: dict[str, Callable[[Problem], str | None]], target: str, problem: Problem
) -> str | None:
    if target not in rules or (EXPORTING_TARGETS.value and target not in BUILT_INTO_XLA):
        return None
    return rules[target](problem)


def why_no_targets(ctx: Any, platform: str) -> str | None:
    """Why the code that a rule for `platform` is lowering may call none of our targets."""
    if jax_compat.is_exporting(ctx) and not EXPORTING_TARGETS.value:
        return "plain jax.export refuses targets that it does not know"
    # What an accelerator's program hands to the host runs outside XLA's CPU client.
    if set(ctx.platforms or ctx.module_context.platforms) != {platform}:
        return "compute_on moves it to the host"
    return None
