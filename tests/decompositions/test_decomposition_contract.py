"""The contract, for functions of the decompositions that do not depend on the vectors' signs."""

import jax
import pytest

from support import normal
from support.contract import Case, Contract


def general(extra_rows=0, extra_columns=0):
    return lambda rng, batch, n, dtype: (
        normal(rng, (*batch, n + extra_rows, n + extra_columns), dtype),
    )


def overdetermined(rng, batch, n, dtype):
    return normal(rng, (*batch, n + 2, n), dtype), normal(rng, (*batch, n + 2, 2), dtype)


def outer(u, vh):
    """Each column of u times its row of vh."""
    return u[..., :, :, None] * vh[..., None, :, :]


def eigh(m, a):
    w, v = m.linalg.eigh(a)
    return w, outer(v, v.mT.conj())


def svd(m, a):
    u, s, vh = m.linalg.svd(a, full_matrices=False)
    return s, outer(u, vh)


def lstsq(m, a, b):
    solve = m.linalg.lstsq
    for _ in a.shape[:-2]:
        solve = jax.vmap(solve)
    return solve(a, b)[0]


CASES = [
    Case("qr-complete", lambda m, a: m.linalg.qr(a, "complete"), general(extra_rows=2), n=3),
    Case("eigh", eigh, general(), n=3),
    Case("svd", svd, general(extra_rows=2), n=3),
    Case("pinv", lambda m, a: m.linalg.pinv(a), general(extra_columns=2), n=3),
    Case("lstsq", lstsq, overdetermined, n=3),
]


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


class TestDecompositions(Contract):
    pass
