"""Which calls our targets serve, and which lower to stock JAX.

host.py and cuda.py hold each platform's thresholds. The libraries state their own limits.
"""

from collections.abc import Callable
from typing import Any

import jax

from jaxkernels._src.core import jax_compat, registry
from jaxkernels._src.core.problem import Problem
from jaxkernels._src.routing import cuda, host

# True inside `jaxkernels.export.export`.
EXPORTING_TARGETS = jax.make_user_context(False)


# A solve with more right-hand sides than this, and than rows, is split into two calls.
MOST_FUSED_COLUMNS = 32


# The calls that stock serves faster, by target.
HOST_SLOWER, CUDA_SLOWER = host.SLOWER, cuda.SLOWER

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
    return (
        why_not_on_these_gpus()
        or cuda.needs(target, problem, portable=EXPORTING_TARGETS.value).obstacle
        or _why_slower(CUDA_SLOWER, target, problem)
    )


def why_not_on_these_gpus() -> str | None:
    return None if EXPORTING_TARGETS.value else cuda.why_unsupported()


def cuda_workspace(target: str, problem: Problem) -> int:
    """The bytes that the call's extra result must have."""
    return cuda.needs(target, problem, portable=EXPORTING_TARGETS.value).workspace_bytes


def why_tridiagonal_solve_stays(platform: str, problem: Problem, devices: int) -> str | None:
    return cuda.why_tridiagonal_solve_stays(problem) if platform == "cuda" else None


def iterates_on_tridiagonal(n: int, select: str) -> bool:
    """We find every eigenvalue in turn, whereas JAX bisects for those selected, all at once."""
    return select in ("a", "i") and 1 < n <= (512 if select == "a" else 32)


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
