"""The table's rows for sorted and generalised forms, and for the equations of control."""

import numpy as np

from contract.operands import columns, definite, general, right_of_zero, square
from contract.rows import SCIPY, Row, Variant, given


def riccati(fn, a, b):
    """The other four operands are made from two, which keeps the mixes of shardings few."""
    eye, outer = np.eye(a.shape[-1], dtype=a.dtype), b @ b.mT.conj()
    eye, unit = (x.reshape((1,) * (a.ndim - 2) + x.shape) for x in (eye, np.eye(2, dtype=a.dtype)))
    return fn(a, b, eye + outer, unit + b.mT.conj() @ b, 8 * eye + a.mT, b / 4)


def stable_part(results):
    """The projector on the invariant subspace that comes first, and the matrix."""
    t, z, count = results
    first = np.arange(t.shape[-1], dtype="int32").reshape((1,) * count.ndim + (-1,))
    kept = (first < count[..., None]).astype(z.dtype)
    return (z * kept[..., None, :]) @ z.mT.conj(), z @ t @ z.mT.conj(), count


def recomposed_pencil(results):
    s, t, _, _, q, z = results
    return q @ s @ z.mT.conj(), q @ t @ z.mT.conj()


_BY_SCHUR_FORM = {"reference": SCIPY, "plain_export_on": ("cpu",)}
_NO_STOCK = {"reference": SCIPY, "plain_export_on": ()}
CONTROL = [
    Row("scipy.linalg.solve_discrete_are", [general, columns], riccati, **_NO_STOCK),
    Row(
        "scipy.linalg.eigvals",
        [general, right_of_zero],
        unique=lambda w: (w / (w + 4)).sum(-1),
        **_NO_STOCK,
    ),
    Row(
        "scipy.linalg.schur-sorted",
        [general],
        given(sort="lhp"),
        unique=stable_part,
        differentiable=False,
        **_NO_STOCK,
    ),
    Row(
        "scipy.linalg.ordqz",
        [general, square],
        given("iuc"),
        unique=recomposed_pencil,
        differentiable=False,
        **_NO_STOCK,
    ),
    Row("scipy.linalg.solve_continuous_lyapunov", [square, general], **_BY_SCHUR_FORM),
    Row("scipy.linalg.solve_discrete_lyapunov", [right_of_zero, general], **_BY_SCHUR_FORM),
    Row("scipy.linalg.matrix_balance", [general], **_NO_STOCK),
    Variant(
        "scipy.linalg.solve_continuous_are",
        [definite],
        lambda fn, a: fn(a, a, a, a, balanced=False),
    ),
    Variant("scipy.linalg.fractional_matrix_power", [square], given(1.5)),
    *(
        Variant(f"scipy.linalg.{name}", [general, square], differentiable=False)
        for name in ("qz", "eig")
    ),
]
