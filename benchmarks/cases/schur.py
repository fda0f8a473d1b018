"""The eigendecomposition of general matrices and the Schur form, each with its vectors."""

from typing import Any

import numpy as np

from benchmarks.operation import Family, Operation, StandIn, general, relative

FAMILY = Family("eigenproblems", cpu=(24, 18, 12, 7), gpu=(300_000, 36_000, 5_000, 280))
# Stock JAX has no Schur form on a GPU. There ours must be no slower than our eig.
AGAINST_EIG = Family("schur against our eig", cpu=(1, 1, 1, 1), gpu=(1, 1, 1, 1))
# Each call on one matrix of order 2,048 takes many seconds.
_LARGEST_ORDER = 512


def _eig(namespace: Any, a: Any) -> Any:
    return namespace.linalg.eig(a)


def _eig_error(result: Any, a: np.ndarray) -> float:
    w, v = result
    residual = relative(a @ v - v * w[..., None, :], a, v) * a.shape[-1] ** 0.5
    lengths = np.abs(np.linalg.norm(v, axis=-2) - 1).max()
    # The trace shows a pair that is missing or repeated.
    trace = relative((w.sum(-1) - np.trace(a, 0, -2, -1))[..., None, None], a)
    return float(np.max([residual, lengths, trace]))


def _schur_error(result: Any, a: np.ndarray) -> float:
    t, z = result
    blocks = np.diagonal(t, -1, -2, -1) != 0
    if blocks.any() if np.iscomplexobj(t) else (blocks[..., 1:] & blocks[..., :-1]).any():
        return np.inf
    residual = relative(z @ np.triu(t, -1) @ z.mT.conj() - a, a)
    return float(np.max([residual, relative(z.mT.conj() @ z - np.eye(a.shape[-1]))]))


OPERATIONS = [
    Operation(
        "eig",
        FAMILY,
        _eig,
        general,
        _eig_error,
        numpy=lambda np, a: np.linalg.eig(a),
        torch=lambda torch, a: torch.linalg.eig(a),
        gpu_loops_above=0,
        largest_order=_LARGEST_ORDER,
        flops_over_cube=26,
    ),
    Operation(
        "schur",
        FAMILY,
        lambda m, a: m.scipy.linalg.schur(a),
        general,
        _schur_error,
        gpu_stand_in=StandIn(_eig, AGAINST_EIG),
        largest_order=_LARGEST_ORDER,
        flops_over_cube=25,
    ),
]
