"""The eigendecomposition of Hermitian matrices."""

from typing import Any

from jax import Array, lax

from jaxkernels._src import derivatives, matrices, quotients, stock, workspace
from jaxkernels._src.guards import guarded
from jaxkernels._src.kernel import Kernel
from jaxkernels._src.matrices import adjoint, matmul


def _hermitian_input(a: Array, lower: bool, symmetrize: bool) -> Array:
    return matrices.hermitian_part(a) if symmetrize else matrices.hermitian_from(a, lower)


def stock_syevd(
    a: Array, *, lower: bool, symmetrize: bool, vectors: bool, implementation: Any = None
) -> list[Array]:
    def decompose(hermitian: Array) -> list[Array]:
        v, w = lax.linalg.eigh(hermitian, symmetrize_input=False, implementation=implementation)
        return [w, v if vectors else v[..., :0]]

    return guarded(decompose, _hermitian_input(a, lower, symmetrize))


SYEVD = Kernel(
    "jaxkernels_syevd",
    fallback=stock_syevd,
    sizes=lambda sizes, vectors, **_: {"p": sizes["n"] if vectors else 0},
    cuda_workspace=workspace.syevd,
)


@derivatives.jvp(SYEVD)
def _syevd_jvp(primals: Any, tangents: Any, *, lower: bool, symmetrize: bool, vectors: bool) -> Any:
    # V^H dA V = diag(dw) + X diag(w) - diag(w) X, where X = V^H dV has a zero diagonal.
    w, v, status = SYEVD(*primals, lower=lower, symmetrize=symmetrize, vectors=True)
    moved = matmul(_hermitian_input(tangents[0], lower, symmetrize), v)
    if not vectors:
        return [w, v[..., :0], status], [(v.conj() * moved).real.sum(-2), None, None]
    projected = matmul(adjoint(v), moved)
    dv = matmul(v, quotients.divide_off_diagonal(projected, quotients.gaps(w)))
    return [w, v, status], [matrices.diagonal(projected).real, dv, None]


@stock.replaces("eigh")
def _replace_eigh(
    a: Any, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Any, algorithm: Any
) -> stock.Replacement | str:
    if algorithm is not None:
        return f"the call asks for the {algorithm.name} implementation"
    start, stop = subset_by_index or (0, a.shape[-1])
    if subset_by_index and not 0 <= start <= stop <= a.shape[-1]:
        return "subset_by_index is out of range"
    return stock.Replacement(
        SYEVD,
        {"lower": lower, "symmetrize": False, "vectors": True},
        lambda w, v, _: [v[..., start:stop], w[..., start:stop]],
    )
