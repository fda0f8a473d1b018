"""Generalised Schur forms and their eigenvectors, and the reordering of Schur forms."""

from collections.abc import Mapping
from typing import Any, NoReturn

from jaxkernels._src.core.problem import Dim
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.fallbacks.absent import no_stock_route


def _gges_sizes(sizes: Mapping[str, Dim], left: bool, right: bool) -> dict[str, Dim]:
    return {"p": sizes["n"] if left else 0, "r": sizes["n"] if right else 0}


GGES = Kernel("jaxkernels_gges", fallback=no_stock_route("QZ decomposition"), sizes=_gges_sizes)
TGSEN = Kernel("jaxkernels_tgsen", fallback=no_stock_route("QZ decomposition"))
TGEVC = Kernel("jaxkernels_tgevc", fallback=no_stock_route("QZ decomposition"))
TRSEN = Kernel("jaxkernels_trsen", fallback=no_stock_route("sorted Schur form"))


@derivatives.jvp(GGES)
def _gges_jvp(primals: Any, tangents: Any, **_: bool) -> NoReturn:
    raise NotImplementedError(
        "qz, ordqz, and the vectors and homogeneous values of scipy.linalg.eig(a, b) are not "
        "unique, and have no derivative. eigvals(a, b) and the Riccati solvers have."
    )
