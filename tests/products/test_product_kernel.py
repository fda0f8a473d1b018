"""The numbers of the target jaxkernels_matmul."""

import itertools

import jax
import numpy as np
import pytest

import support
from jaxkernels._src.primitives.product import product
from support import each_dtype, normal, seeded, wide
from support.contract import assert_members_independent

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("always_ours")]

FLAGS = ("transpose_a", "conjugate_a", "transpose_b", "conjugate_b")
ALL_FLAGS = [dict(zip(FLAGS, on, strict=True)) for on in itertools.product([False, True], repeat=4)]


def op(x, transpose, conjugate):
    x = x.swapaxes(-1, -2) if transpose else x
    return x.conj() if conjugate else x


def check(dtype, cases):
    """Each case is (a's batch shape, b's, (m, k, n), flags). All are compiled together."""
    rng = seeded(dtype, len(cases))
    factors = [
        (normal(rng, (*in_a, m, k), dtype), normal(rng, (*in_b, k, n), dtype))
        for in_a, in_b, (m, k, n), _ in cases
    ]
    flags = [case[-1] for case in cases]
    stored = [
        (op(a, f["transpose_a"], f["conjugate_a"]), op(b, f["transpose_b"], f["conjugate_b"]))
        for (a, b), f in zip(factors, flags, strict=True)
    ]
    run = jax.jit(lambda pairs: [product(*p, **f) for p, f in zip(pairs, flags, strict=True)])
    for case, (a, b), x in zip(cases, factors, run(stored), strict=True):
        expected = wide(a) @ wide(b)
        assert (x.shape, x.dtype) == (expected.shape, dtype)
        bound = 2 * (a.shape[-1] + 2) * np.finfo(dtype).eps * (np.abs(wide(a)) @ np.abs(wide(b)))
        assert (np.abs(wide(x) - expected) <= bound).all(), case


@each_dtype
def test_every_kind_of_tile(dtype):
    sides = (1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 33, 47)
    rng = seeded(dtype)
    shapes = [
        (m, int(rng.choice(sides)), n)
        for _ in range(5)
        for m, n in zip(sides, rng.permutation(sides).tolist(), strict=True)
    ]
    check(dtype, [((11,), (11,), shape, ALL_FLAGS[rng.integers(16)]) for shape in shapes])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unrolled_squares_with_every_transposition(dtype):
    plain = [f for f in ALL_FLAGS if not (f["conjugate_a"] or f["conjugate_b"])]
    check(dtype, [((5,), (5,), (n, n, n), flags) for n in range(2, 10) for flags in plain])


@each_dtype
def test_vectors_with_every_flag(dtype):
    shapes = itertools.cycle([(7, 37, 1), (1, 37, 6), (1, 41, 1), (5, 1, 9), (2, 35, 3)])
    flags = ALL_FLAGS * 5 if np.dtype(dtype).kind == "c" else ALL_FLAGS[::2] * 5
    check(dtype, [((3,), (3,), shape, f) for shape, f in zip(shapes, flags, strict=False)])


@each_dtype
def test_long_and_large(dtype):
    shapes = [(401, 3, 5), (3, 5, 401), (200, 2, 195), (3, 600, 2), (130, 129, 131), (64, 64, 64)]
    flags = itertools.cycle(ALL_FLAGS[::3] + ALL_FLAGS[1:2])
    check(dtype, [((2,), (2,), shape, next(flags)) for shape in shapes * 2])


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_shared_operands(dtype):
    batches = [(2, 3, 50), (1, 1, 1), (2, 1, 1), (1, 1, 50), (1, 3, 1), (2, 1, 50)]
    flags = itertools.cycle(ALL_FLAGS[::5] + ALL_FLAGS[2:3])
    pairs = itertools.product(batches, repeat=2)
    check(dtype, [(in_a, in_b, (3, 4, 5), next(flags)) for in_a, in_b in pairs])


def test_empty_and_long_batches():
    plain, turned = ALL_FLAGS[0], ALL_FLAGS[10]
    cases = [((2,), (2,), shape, plain) for shape in [(0, 3, 4), (3, 0, 4), (3, 4, 0)]]
    count = 1001 if support.EMULATING else 70_001
    check(
        "float32", [*cases, ((0,), (1,), (3, 3, 3), plain), ((count,), (count,), (2, 3, 2), turned)]
    )


@pytest.mark.parametrize("shape", [(5, 5, 5), (6, 37, 1), (20, 9, 21)])
def test_members_are_independent(shape):
    m, k, n = shape
    rng = seeded(shape)
    a, b = normal(rng, (300, m, k), "float32"), normal(rng, (300, n, k), "float32")
    assert_members_independent(jax.jit(lambda a, b: product(a, b, transpose_b=True)), a, b)


def test_non_finite_entries_reach_only_their_row_and_column():
    a, b = np.ones((2, 3, 7, 7), "float32")
    a[1, 2, 6], b[1, 0, 5], a[1, 4, 0] = np.nan, np.inf, 0
    expected = np.full_like(a, 7)
    expected[1, 4] = 6
    expected[1, :, 5] = np.inf
    expected[1, 2] = expected[1, 4, 5] = np.nan
    np.testing.assert_array_equal(product(a, b), expected)
