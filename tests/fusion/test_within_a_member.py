"""What a kernel does with one member's small matrices."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fusion_support import assert_close, assert_one_kernel
from jax import lax

import jaxkernels
from jaxkernels._src.fusion.batch import axes
from support import normal, seeded


def arrays(dtype, *shapes):
    rng = seeded("within", dtype)
    return [normal(rng, shape, dtype) for shape in shapes]


@pytest.fixture
def no_batch(monkeypatch):
    """Else a dimension that nothing mixes would be taken for one."""
    monkeypatch.setattr(axes, "find", lambda _: [])


@pytest.fixture
def dumped(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXKERNELS_FUSION_DUMP", str(tmp_path))
    return lambda suffix: "".join(path.read_text() for path in tmp_path.glob(f"*{suffix}"))


def fused(function, *arguments):
    with jaxkernels.enabled(fuse="always"):
        return jax.jit(function)(*arguments)


@pytest.mark.kernel
@pytest.mark.usefixtures("no_batch")
@pytest.mark.parametrize(
    ("dtype", "m", "k", "n"),
    [("float64", 5, 3, 6), ("float64", 9, 19, 13), ("float32", 17, 9, 25), ("complex128", 3, 3, 5)],
)
def test_without_a_batch_the_lanes_hold_rows(dtype, m, k, n):
    def products(xp, a, b, c, x):
        y = xp.tanh(a @ b) + a @ c.T
        return y, a.T @ y, a @ x, x @ b, x @ x, xp.where(y.real > 0, y, 2 * y).T

    given = arrays(dtype, (m, k), (k, n), (n, k), (k,))
    results = fused(lambda *xs: products(jnp, *xs), *given)
    assert_close(results, products(np, *given), 100 * np.finfo(dtype).eps)


@pytest.mark.usefixtures("no_batch")
def test_packed_rows_pass_through_loops_and_branches():
    def step(i, p):
        p = lax.cond(i % 3 == 0, lambda: jnp.eye(5) + p[::-1], lambda: jnp.sin(p @ p.T))
        return p.at[1, 2].add(p[4, 0])

    assert_one_kernel(lambda p: lax.fori_loop(0, 8, step, p), *arrays("float64", (5, 5)))


@pytest.mark.parametrize("batch", [(), (5,)])
def test_small_substitutions_are_written_out_and_read_one_triangle(batch, dumped, monkeypatch):
    if not batch:
        monkeypatch.setattr(axes, "find", lambda _: [])
    a, b = arrays("float64", (*batch, 3, 3), (*batch, 3, 3))
    a += 4 * np.eye(3)
    kept = {True: np.tri(3, dtype=bool), False: np.tri(3, dtype=bool).T}
    cases = list(itertools.product((False, True), repeat=4))

    def solve(a, b):
        names = ("left_side", "lower", "transpose_a", "unit_diagonal")
        spoiled = {
            lower: a + np.where(kept[lower], 0, np.nan)[(None,) * len(batch)] for lower in kept
        }
        return [
            *(
                lax.linalg.triangular_solve(spoiled[x[1]], b, **dict(zip(names, x, strict=True)))
                for x in cases
            ),
            *(jaxkernels.scipy.linalg.cho_solve((spoiled[x], x), b) for x in (False, True)),
        ]

    expected = []
    for left, lower, transpose, unit in cases:
        t = np.where(np.eye(3) * unit, 1, a * kept[lower])
        inverse = np.linalg.inv(t.mT if transpose else t)
        expected.append(inverse @ b if left else b @ inverse)
    upper, lower = np.triu(a), np.tril(a)
    expected += [np.linalg.solve(upper.mT @ upper, b), np.linalg.solve(lower @ lower.mT, b)]
    assert_close(fused(solve, a, b), expected, 1e-13)
    assert "div(" in dumped(".lanes")
    assert "routine" not in dumped(".lanes")


def test_a_written_out_permutation_is_the_librarys(dumped):
    pivots = np.array(list(itertools.product(range(-1, 6), repeat=3)), np.int32)

    def permutation(pivots):
        return lax.linalg.lu_pivots_to_permutation(pivots, 4)

    with jaxkernels.enabled(fuse=False):
        expected = jax.jit(permutation)(pivots)
    np.testing.assert_array_equal(fused(permutation, pivots), expected)
    assert "routine" not in dumped(".lanes")


def test_a_loop_saves_an_array_once_for_all_its_transposes(dumped):
    def member(x):
        def step(i, state):
            x, *stacks = state
            x = jnp.sin(x)
            rows = (x.transpose(2, 0, 1), x, x.transpose(1, 2, 0)[:, None], x.reshape(4, 3, 2), x)
            places = (i, i, i, i, 6 - i)
            return x, *(
                lax.dynamic_update_index_in_dim(*each, 0, allow_negative_indices=False)
                for each in zip(stacks, rows, places, strict=True)
            )

        shapes = [(4, 2, 3), (2, 3, 4), (3, 1, 4, 2), (4, 3, 2), (2, 3, 4)]
        return lax.fori_loop(0, 7, step, (x, *(jnp.zeros((7, *shape)) for shape in shapes)))

    def mapped(xs):  # As `vmap` of `scan` has it: the batch lies inside the rows.
        def step(x, _):
            x = jnp.sin(x)
            return x, (x.transpose(2, 0, 1), x, x.transpose(1, 2, 0)[:, None], x.reshape(4, 3, 2))

        return jax.vmap(lambda x: lax.scan(step, x, length=7))(xs)

    (xs,) = arrays("float64", (11, 2, 3, 4))
    assert_one_kernel(mapped, xs)
    assert dumped(".graph").count("dynamic_update_slice") == 2
    assert_one_kernel(member, xs[0])


@pytest.mark.parametrize(("dtype", "count"), [("float64", 4), ("float32", 29), ("uint32", 29)])
def test_the_first_extreme_or_the_first_nan_wins(dtype, count):
    edges = [0.0, -0.0, 1, np.inf, -np.inf, np.nan] if dtype != "uint32" else [0, 1, 2**32 - 1]
    rng = seeded("extremes")
    x = np.array([rng.choice(rng.choice(edges, 3), count) for _ in range(200)], dtype)
    x[: len(edges)] = np.array(edges, dtype)[:, None]
    results = fused(jax.vmap(lambda x: (x.argmax(), x.argmin())), x)
    np.testing.assert_array_equal(results, (x.argmax(1), x.argmin(1)))


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "order"), [("float32", 3), ("float64", 1), ("float64", 4)])
@pytest.mark.parametrize("team", [1], indirect=True)
def test_written_out_factors_are_the_librarys(dtype, order, dumped):
    rng, shape = seeded("factors"), (120, order, order)
    whole = rng.integers(-3, 4, shape).astype(dtype)  # Many are singular, or have equal pivots.
    whole[::3, -1] = 3 * whole[::3, 0]
    general = normal(rng, shape, dtype)
    a = np.concatenate([whole, general, general @ general.mT + np.eye(order, dtype=dtype)])
    for member, odd in zip(a[::5], itertools.cycle([np.nan, np.inf, 0, -1]), strict=False):
        member[tuple(rng.integers(order, size=2))] = odd

    def call(target, *shapes):
        types = [jax.typeof(a), *(jax.ShapeDtypeStruct((len(a), *x), "int32") for x in shapes)]
        return jax.ffi.ffi_call(f"jaxkernels_{target}", types)

    def factors(a):
        flags = itertools.product((False, True), repeat=2)
        # Rounding decides whether a singular matrix is positive definite.
        shifted = a + np.eye(order, dtype=dtype)[None] / 7
        choleskys = [call("potrf", ())(shifted, lower=x, symmetrize=y) for x, y in flags]
        return call("getrf", (order,), ())(a), choleskys

    with jaxkernels.enabled(fuse=False):
        expected = jax.jit(factors)(a)
    results = fused(factors, a)
    assert_close(results, expected, 100 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(results[0][0], expected[0][0])
    assert "routine" not in dumped(".lanes")
