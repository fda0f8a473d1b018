"""Random calls under random transformations: ours, and stock under `enable()`, are as accurate as
stock on the CPU, which is LAPACK."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from drawn_calls import CALLS, Draw
from error_bounds import allowed_errors, errors, types_of

import jaxkernels
from support import DTYPES, normal, seeded, wide
from support.contract import STOCK, gradient, reference


def vmap(draw, fn, shapes):
    axes = [draw.one_of(None, *range(len(shape) + 1)) for shape in shapes]
    axes[0] = 0 if all(axis is None for axis in axes) else axes[0]
    mapped = [s if a is None else (*s[:a], 3, *s[a:]) for s, a in zip(shapes, axes, strict=True)]
    return lambda ns, *xs: jax.vmap(functools.partial(fn, ns), tuple(axes))(*xs), mapped


def scan(draw, fn, shapes):
    def scanned(ns, first, *rest):
        return jax.lax.scan(lambda _, x: (None, fn(ns, x, *rest)), None, first)[1]

    return scanned, [(2, *shapes[0]), *shapes[1:]]


def jvp(draw, fn, shapes):
    moving = draw.one_of(*range(len(shapes)))

    def pushed(ns, *xs):
        def of_one(x):
            return fn(ns, *xs[:moving], x, *xs[moving + 1 : -1])

        pair = jax.jvp(of_one, (xs[moving],), (xs[-1],))
        return [x for x in jax.tree.leaves(pair) if jnp.issubdtype(x.dtype, jnp.inexact)]

    return pushed, [*shapes, shapes[moving]]


def grad(draw, fn, shapes):
    return lambda ns, *xs: gradient(functools.partial(fn, ns), len(xs))(*xs), shapes


def draw_transformations(draw, name):
    first, second = (draw.one_of(None, vmap, scan, jvp, grad) for _ in range(2))
    if name == "eigvals" and {first, second} <= {jvp, grad}:
        second = None  # Stock has no second derivative.
    return [each for each in (first, second, draw.one_of(None, vmap)) if each]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--seeds")))


@pytest.mark.parametrize("name", CALLS)
def test_agrees_with_stock(name, seed):
    draw = Draw(seeded(name, seed))
    dtype = draw.one_of(*DTYPES)
    fn, *shapes = CALLS[name](draw)
    transformations = draw_transformations(draw, name)
    for transform in transformations:
        fn, shapes = transform(draw, fn, shapes)
    print(dtype, shapes, [transform.__name__ for transform in transformations])
    single = "complex64" if np.dtype(dtype).kind == "c" else "float32"
    operands = [normal(draw.rng, shape, single) for shape in shapes]

    with jax.default_device(jax.devices("cpu")[0]):
        rough = reference(functools.partial(fn, STOCK), *operands)
        fine = reference(functools.partial(fn, STOCK), *map(wide, operands))
    allowed = allowed_errors(rough, fine)
    expected, operands = (rough, operands) if dtype == single else (fine, [*map(wide, operands)])

    results = [reference(functools.partial(fn, jaxkernels), *operands)]
    with jaxkernels.enabled():
        results.append(reference(functools.partial(fn, STOCK), *operands))
    for result in results:
        assert types_of(result) == types_of(expected)
        np.testing.assert_array_less(errors(result, fine), allowed)
