"""Tools for checking the contract that every operation meets."""

import contextlib
import re
import types

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from support import to_numpy

COLLECTIVES = re.compile(r"all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter")
STOCK = types.SimpleNamespace(
    linalg=jnp.linalg, scipy=jax.scipy, lax=jax.lax, fft=jnp.fft, matmul=jnp.matmul
)


def loss(fn):
    """A real, nonlinear function of all the inexact results."""

    def scalar(*operands):
        leaves = [x for x in jax.tree.leaves(fn(*operands)) if jnp.issubdtype(x.dtype, jnp.inexact)]
        return sum(jnp.sin(x.real + 0.5 * x.imag).sum() for x in leaves)

    return scalar


def gradient(fn, count):
    return jax.grad(loss(fn), argnums=tuple(range(count)))


@contextlib.contextmanager
def like_stock():
    """Stock JAX's own functions need the default promotion rules."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def reference(fn, *operands):
    with like_stock():
        return to_numpy(jax.jit(fn)(*operands))


def mesh_of(axis_type):
    return jax.make_mesh((4,), ("batch",), (axis_type,), devices=jax.devices("cpu"))


def shard(mesh, x, *spec):
    return jax.device_put(x, NamedSharding(mesh, PartitionSpec(*spec)))


def run_without_collectives(fn, *operands):
    compiled = jax.jit(fn).lower(*operands).compile()
    assert not COLLECTIVES.search(compiled.as_text())
    return compiled(*operands)


def with_gradients(fn):
    """Gives the results of `fn`, and the gradients of its `loss` by the inexact operands."""

    def program(*xs):
        moving = tuple(i for i, x in enumerate(xs) if jnp.issubdtype(x.dtype, jnp.inexact))
        results, pull_back = jax.vjp(
            lambda *ys: fn(*(ys[moving.index(i)] if i in moving else x for i, x in enumerate(xs))),
            *(xs[i] for i in moving),
        )
        weights = jax.grad(lambda r: 0.0 + loss(lambda: r)(), allow_int=True)(results)
        return results, pull_back(weights)

    return program


def assert_members_independent(fn, *operands):
    """Results are the same, bit for bit, at any position and beside any neighbours."""
    expected = to_numpy(fn(*operands))
    count = len(operands[0])
    order = np.roll(np.arange(count)[::-1], 1)
    spoiled = [x[order] for x in operands]
    for start, poison in enumerate((np.nan, np.inf, 0)):
        spoiled[0][2 * start :: 6] = poison
    actual = to_numpy(fn(*spoiled))
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert x[1::2].tobytes() == y[order][1::2].tobytes()
