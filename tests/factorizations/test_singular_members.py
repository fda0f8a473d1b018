"""Exact cancellation is seen as often as LAPACK sees it, alone and in a batch."""

import jax
import numpy as np
import pytest
import scipy.linalg

import support
from jaxkernels import linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import assert_solves, both_ways, each_dtype, normal, seeded
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel


@jax.jit
def everything(a):
    x, solved = linalg.solve_ex(a, a[..., :1] + 1)
    factors = scipy_linalg.lu_factor(a)[0]
    return x, solved, linalg.inv_ex(a)[1], linalg.det(a), linalg.slogdet(a).sign, factors


@each_dtype
@pytest.mark.parametrize("n", [2, 5, 8, 11, 40])
def test_a_tripled_row_among_others(n, dtype):
    a = np.tile(np.eye(n, dtype=dtype), (5, 1, 1))
    a[:, -2:, -2:] = [[1, 2], [3, 6]]
    for x, solved, inverted, det, sign, factors in both_ways(everything, a):
        assert solved.tolist() == inverted.tolist() == [n] * 5
        assert not np.isfinite(x).all((1, 2)).any()
        assert not det.any() and not sign.any() and not factors[:, -1, -1].any()


def with_multiple(rng, a, factor):
    """Makes one row of each member a multiple of another."""
    count, n, _ = a.shape
    members, source = np.arange(count), rng.integers(n, size=count)
    a[members, (source + rng.integers(1, n, count)) % n] = factor * a[members, source]
    return a


@each_dtype
@pytest.mark.parametrize("n", [2, 3, 6, 8, 12, 24])
def test_singular_members_are_reported_as_often_as_by_lapack(n, dtype):
    rng, count = seeded(n, dtype), 1000 if not support.EMULATING or n <= 4 else 12
    equal_rows, equal_columns = (
        with_multiple(rng, normal(rng, (count, n, n), dtype), 1) for _ in "rc"
    )
    tripled = with_multiple(rng, np.round(5 * normal(rng, (count, n, n), dtype)), 3)
    a = np.stack([equal_rows, equal_columns.mT, tripled])
    ours = (np.asarray(linalg.inv_ex(a)[1]) > 0).mean(1)
    getrf = scipy.linalg.get_lapack_funcs("getrf", dtype=dtype)
    lapacks = np.mean([[getrf(member)[2] > 0 for member in family] for family in a], 1)
    # Once earlier steps have rounded two tripled rows apart, either side needs luck with a member.
    chance = 1 / np.sqrt(count)
    assert ours[1] >= lapacks[1] and ours[2] >= lapacks[2] - chance
    # Above order 8, a complex member's equal rows cancel only if it is factored again.
    assert ours[0] >= (1 if n <= 8 or a.dtype.kind == "f" else 1 - chance)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("n", [11, 40])
def test_nearly_singular_members_are_solved_and_leave_the_others_alone(n, dtype):
    rng = seeded(n)
    a, b = normal(rng, (11, n, n), dtype), normal(rng, (11, n, 1), dtype)
    a[::3, 1] = a[::3, 0] + 50 * np.finfo(dtype).eps * a[::3, 1]
    assert_solves(a, np.asarray(linalg.solve(a, b)), b)
    assert_members_independent(everything, a)
