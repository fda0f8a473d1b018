"""Which calls our targets serve, and which lower to stock JAX. Every such threshold is here.

Host targets take any size. The choices inside them are in csrc/host/tuning.h.
"""

import dataclasses
from typing import Any

import jax

from jaxkernels._src import jax_compat, registry
from jaxkernels._src.problem import Problem, is_static

# True inside `jaxkernels.export.export`.
EXPORTING_TARGETS = jax.make_user_context(False)


# A solve with more right-hand sides than this, and than rows, is split into two calls.
MOST_FUSED_COLUMNS = 32


@dataclasses.dataclass(frozen=True)
class Limit:
    """The largest matrix that a CUDA target takes."""

    dims: str  # The signature's letters for the matrix's sides.
    side: int = 128

    def exceeded_by(self, problem: Problem) -> str | None:
        sides = [problem.sizes[letter] for letter in self.dims]
        if not is_static(*sides):
            return "the CUDA kernel needs a static matrix size"
        if max(sides) > self.side:
            return f"the CUDA kernel takes matrices up to {self.side}x{self.side}"
        return None


CUDA_LIMITS: dict[str, Limit] = {
    "jaxkernels_potrf": Limit("n"),
    "jaxkernels_potrs": Limit("n"),
    "jaxkernels_getrf": Limit("mn"),
    "jaxkernels_getrs": Limit("n"),
    "jaxkernels_gesv": Limit("n"),
    "jaxkernels_inv": Limit("n"),
    "jaxkernels_det": Limit("n"),
    "jaxkernels_slogdet": Limit("n"),
    "jaxkernels_trsm": Limit("n"),
    "jaxkernels_lu_pivots_to_permutation": Limit("n"),
}


def why_stock(target: str, platform: str, problem: Problem) -> str | None:
    """The reason that a call lowers to stock JAX, or None if our target serves it."""
    library = registry.LIBRARIES.get(platform)
    if library is None:
        return f"no kernels for {platform}"
    if not library.targets:
        return f"the {platform} kernels are {library.state}"
    if target not in library.targets:
        return f"no {platform} kernel"
    if platform == "cuda" and target in CUDA_LIMITS:
        return CUDA_LIMITS[target].exceeded_by(problem)
    return None


def forbids_targets(ctx: Any) -> bool:
    """Whether this is a plain `jax.export`, which refuses targets that it does not know."""
    return jax_compat.is_exporting(ctx) and not EXPORTING_TARGETS.value
