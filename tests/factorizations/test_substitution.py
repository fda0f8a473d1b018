import itertools

import jax
import numpy as np
import pytest

import support
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import (
    assert_solves,
    batch_size,
    both_ways,
    each_dtype,
    each_order,
    each_size_class,
    families,
    normal,
    positive_definite,
    seeded,
    well_conditioned,
)
from support.contract import assert_members_independent

pytestmark = pytest.mark.kernel

FLAGS = ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")
ALL_FORMS = [
    dict(zip(FLAGS, values, strict=True)) for values in itertools.product([False, True], repeat=5)
]


def check_forms(forms, a, b):
    """Solves with each form, NaN filling what it must not read. `b` holds columns."""
    n = a.shape[-1]
    masks = [np.tri(n, k=-form["unit_diagonal"], dtype=bool) for form in forms]
    masks = [mask if form["lower"] else mask.T for mask, form in zip(masks, forms, strict=True)]
    matrices = [np.where(mask, a, np.nan) for mask in masks]
    sides = [b if form["left_side"] else b.mT for form in forms]

    @jax.jit
    def solve_all(matrices, sides):
        triples = zip(matrices, sides, forms, strict=True)
        return [lax_linalg.triangular_solve(a, b, **form) for a, b, form in triples]

    for form, mask, x in zip(
        forms, masks, support.to_numpy(solve_all(matrices, sides)), strict=True
    ):
        op = np.where(mask, a, np.eye(n))
        op = op.conj() if form["conjugate_a"] else op
        op = op.mT if form["transpose_a"] == form["left_side"] else op
        assert_solves(op, x if form["left_side"] else x.mT, b)


@pytest.mark.parametrize(
    ("n", "k", "matrices", "batch"),
    [
        (3, 1, 21, 21),  # Unrolled.
        (7, 3, 21, 21),  # A matrix in each lane.
        (6, 2, 1, 1),  # One lane.
        (9, 230, 2, 2),  # Right-hand sides in lanes.
        (5, 3, 1, 70),  # The same, across the members that share a matrix.
        (40, 1, 1, 1),  # BLAS, one vector.
        (131, 3, 1, 7),  # BLAS, shared.
    ],
)
def test_every_form(n, k, matrices, batch):
    rng = seeded(n)
    check_forms(
        ALL_FORMS,
        positive_definite(rng, (matrices, n, n), "complex64"),
        normal(rng, (batch, n, k), "complex64"),
    )


@each_dtype
@each_order
def test_every_order(n, dtype):
    rng = seeded(n)
    a = positive_definite(rng, (batch_size(n), n, n), dtype)
    forms = [ALL_FORMS[i] for i in rng.choice(len(ALL_FORMS), 2, replace=False)]
    check_forms(forms[:1], a, normal(rng, (len(a), n, 1), dtype))
    check_forms(forms[1:], a[:2], normal(rng, (2, n, 67), dtype))


@each_dtype
@pytest.mark.parametrize("n", [4, 23])
def test_kahan_and_jordan_at_every_scale(n, dtype):
    rng = seeded(n)
    hard = families.hard(rng, n, dtype)
    a, scales = families.at_every_scale([hard["kahan"], hard["jordan"]], dtype)
    b = (normal(rng, (len(a), n, 2), dtype) * scales).astype(dtype)
    for x in both_ways(scipy_linalg.solve_triangular, a, b):
        assert_solves(a, x, b)


@pytest.mark.parametrize("n", [3, 12, 131])
def test_thousands_of_right_hand_sides(n):
    rng = seeded(n)
    k = 300 if support.EMULATING else 5003
    a = positive_definite(rng, (n, n), "float32")
    check_forms([ALL_FORMS[0], ALL_FORMS[-2]], a, normal(rng, (n, k), "float32"))


@pytest.mark.parametrize("trans", [0, 1, 2])
@pytest.mark.parametrize(("n", "k"), [(3, 1), (7, 2), (7, 70), (40, 1), (131, 2)])
def test_lu_solve(n, k, trans):
    rng = seeded(n)
    a, b = well_conditioned(rng, (9, n, n), "complex128"), normal(rng, (9, n, k), "complex128")
    solve = jax.jit(lambda a, b: scipy_linalg.lu_solve(scipy_linalg.lu_factor(a), b, trans))
    for x in both_ways(solve, a, b):
        assert_solves([a, a.mT, a.mT.conj()][trans], x, b)


@pytest.mark.parametrize("n", [3, 7])
@pytest.mark.parametrize(
    "matrices", [(1, 1, 1), (3, 1, 1), (1, 4, 1), (1, 1, 23), (3, 1, 23), (1, 4, 23)]
)
def test_every_pattern_of_sharing(matrices, n):
    rng = seeded(n)
    a, b = (
        well_conditioned(rng, (*matrices, n, n), "float64"),
        normal(rng, (3, 4, 23, n, 1), "float64"),
    )
    assert_solves(a, np.asarray(scipy_linalg.lu_solve(scipy_linalg.lu_factor(a), b)), b)


@each_size_class
def test_pivots_out_of_range_exchange_nothing(n):
    b = normal(seeded(n), (9, n, 1), "float32")
    pivots = np.resize(np.int32([-1, n, 2**31 - 1, -(2**31)]), (9, n))
    lu = np.tile(np.eye(n, dtype=np.float32), (9, 1, 1))
    for x in both_ways(lambda lu, pivots, b: scipy_linalg.lu_solve((lu, pivots), b), lu, pivots, b):
        np.testing.assert_array_equal(x, b)


@each_size_class
@pytest.mark.parametrize("k", [1, 20])
def test_singular_solve_is_not_finite_even_for_zero(n, k):
    a = np.tile(np.diag(np.arange(n, dtype=np.float32)), (5, 1, 1))
    for x in both_ways(scipy_linalg.solve_triangular, a, np.zeros((5, n, k), np.float32)):
        assert not np.isfinite(x[:, 0]).any()


@pytest.mark.parametrize("n", [3, 7, 40])
def test_members_are_independent(n):
    rng = seeded(n)
    a, b = positive_definite(rng, (21, n, n), "float32"), normal(rng, (21, n, 1), "float32")
    assert_members_independent(scipy_linalg.solve_triangular, a, b)
    assert_members_independent(lambda b: scipy_linalg.solve_triangular(a[:1], b), b)
