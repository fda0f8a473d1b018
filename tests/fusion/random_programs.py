"""A seeded generator of JAX programs.

Floats pass only through continuous functions, and integers make every decision, so two correct
compilers agree up to rounding. Indices are often out of range.
"""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

EXTENTS = (1, 2, 2, 3, 3, 4, 5, 7, 14)
LARGEST = 200


def is_integer(x):
    return jnp.issubdtype(x.dtype, jnp.integer)


class Writer:
    """Draws operations on a pool of arrays. The same seed draws the same ones at every trace."""

    def __init__(self, seed, pool, depth, differentiable):
        self.rng, self.pool = random.Random(seed), list(pool)
        self.depth, self.differentiable = depth, differentiable

    def shape(self):
        shape = tuple(self.rng.choice(EXTENTS) for _ in range(self.rng.randrange(4)))
        return shape if math.prod(shape) <= LARGEST else shape[1:]

    def pick(self, integer=None):
        fitting = [x for x in self.pool if integer in (None, is_integer(x))]
        return self.rng.choice(fitting[-3:] if self.rng.random() < 0.6 else fitting)

    def shaped(self, shape, integer):
        x = self.pick(integer)
        if x.shape == shape:
            return x
        if self.rng.random() < 0.3 and shape:
            return jnp.broadcast_to(jnp.resize(x, shape[-1:]), shape)
        return jnp.resize(x, shape)

    def like(self, x):
        return self.shaped(x.shape, is_integer(x))

    def array(self, integer=None):
        x = self.pick(integer)
        return x if x.ndim else self.shaped((self.rng.choice(EXTENTS),), is_integer(x))

    def axis(self, x):
        return self.rng.randrange(x.ndim)

    def index(self, extent, shape=()):
        return self.shaped(shape, True) % (extent + 4) - 2

    def elementwise(self):
        x = self.pick()
        y, flags = self.like(x), self.shaped(x.shape, True) % 3 == 0
        common = [x + y, x - y, jnp.where(flags, x, y), jnp.maximum(x, y)]
        if is_integer(x):
            return self.rng.choice([*common, x * y, x ^ y, x >> (y % 7), x // (y % 5 + 1)])
        whole = (self.shaped(x.shape, True) % 4).astype(x.dtype)
        return self.rng.choice([*common, jnp.tanh(x * y), jnp.sin(x), x / (2 + y * y), whole])

    def complex_numbers(self):
        x = self.array(False)
        z = lax.complex(x, self.like(x))
        z = jnp.flip(z, self.axis(x)) * z.conj()
        return jnp.sin(self.rng.choice([z.real, z.imag, (z.ravel() @ z.ravel()).imag / x.size]) / 9)

    def move(self):
        x, rng = self.array(), self.rng
        axis = self.axis(x)
        start = rng.randrange(x.shape[axis])
        pads = [
            (rng.randint(-1, 2) * (n > 2), rng.randint(0, 2), rng.randrange(2)) for n in x.shape
        ]
        return rng.choice(
            [
                lambda: x.transpose(rng.sample(range(x.ndim), x.ndim)),
                lambda: x.reshape(x.shape[::-1]),
                lambda: jnp.flip(x, axis),
                lambda: lax.slice_in_dim(x, start, None, rng.randint(1, 3), axis),
                lambda: jnp.concatenate([x, self.like(x)], axis),
                lambda: lax.pad(x, self.shaped((), is_integer(x)), pads),
                lambda: x + lax.broadcasted_iota(x.dtype, x.shape, axis),
                lambda: lax.optimization_barrier(x),
            ]
        )()

    def window(self):
        x = self.array()
        sizes = tuple(self.rng.choice([1, n, self.rng.randint(1, n)]) for n in x.shape)
        starts = [self.index(n) for n in x.shape]
        if self.rng.random() < 0.5:
            return lax.dynamic_slice(x, starts, sizes)
        return lax.dynamic_update_slice(x, self.shaped(sizes, is_integer(x)), starts)

    def gather(self):
        x = self.array()
        axis, mode = self.axis(x), self.rng.choice(["clip", "fill", "wrap"])
        if self.rng.random() < 0.3:
            return jnp.take_along_axis(x, self.index(x.shape[axis], x.shape), axis, mode="clip")
        positions = self.index(x.shape[axis], self.rng.choice([(), (3,), (2, 2)]))
        return jnp.take(x, positions, axis, mode=mode, fill_value=1)

    def scatter(self):
        x = self.array()
        if self.rng.random() < 0.5:
            where = (slice(None),) * self.axis(x)
            where += (self.index(x.shape[len(where)]),)
            return x.at[where].set(self.like(x[where]), mode="drop")
        where = self.index(x.shape[0], (self.rng.choice(EXTENTS),))
        updates = self.shaped((*where.shape, *x.shape[1:]), is_integer(x))
        method = "max" if is_integer(x) and self.rng.random() < 0.5 else "add"
        return getattr(x.at[where], method)(updates, mode="drop")

    def reduce(self):
        x = self.array()
        axis = self.rng.choice([None, self.axis(x)])
        if not is_integer(x):
            return self.rng.choice([jnp.mean, jnp.max])(x, axis)
        choices = [jnp.sum, jnp.min, jnp.argmax, jnp.prod, lambda x, axis: (x % 3 == 0).any(axis)]
        return self.rng.choice(choices)(x, axis).astype(x.dtype)

    def order(self):
        x = self.array()
        axis = self.axis(x)
        choices = [
            lambda: lax.cumsum(x, axis, reverse=self.rng.random() < 0.5),
            lambda: jnp.sort(x, axis),
        ]
        if is_integer(x):
            choices += [
                lambda: jnp.argsort(x % 4, axis).astype(x.dtype),
                lambda: lax.cummax(x, axis),
                lambda: lax.top_k(x % 5, (x.shape[-1] + 1) // 2)[1],
            ]
        return self.rng.choice(choices)()

    def product(self):
        x = self.array()
        axes = self.rng.sample(range(x.ndim), self.rng.randint(1, min(x.ndim, 2)))
        shape = (*(x.shape[axis] for axis in axes), self.rng.choice(EXTENTS))
        y = self.shaped(shape, is_integer(x))
        result = jnp.tensordot(x, y, (axes, list(range(len(axes)))))
        return result if is_integer(x) else jnp.tanh(result / 16)

    def linear_algebra(self):
        n = self.rng.choice([1, 2, 3, 5, 9])
        a, b = jnp.tanh(self.shaped((n, n), False)), self.shaped((n, self.rng.randint(1, 3)), False)
        definite = a @ a.T + jnp.diag(n * jnp.arange(1, n + 1, dtype=a.dtype))
        return self.rng.choice(
            [
                lambda: jnp.linalg.cholesky(definite),
                lambda: jnp.linalg.solve(definite[::-1], b),
                lambda: jax.scipy.linalg.solve_triangular(definite, b, trans=1),
                lambda: jnp.linalg.slogdet(definite[::-1])[1],
                lambda: jnp.linalg.eigvalsh(definite) / n,
                lambda: jnp.linalg.qr(definite)[0] ** 2,  # Its signs can jump.
            ]
        )()

    def bits(self):
        key = jax.random.fold_in(jax.random.key(1), self.shaped((), True))
        if self.rng.random() < 0.5:
            return jax.random.uniform(key, self.shape(), self.pick(False).dtype)
        return jax.random.randint(key, self.shape(), 0, 1000, jnp.int32)

    def function(self, models):
        """One that draws a few operations, then arrays like `models`."""
        seed, pool = self.rng.random(), list(self.pool)

        def apply(*arguments):
            inner = Writer(seed, [*pool, *arguments], self.depth - 1, self.differentiable)
            inner.write(inner.rng.randint(1, 4))
            results = []
            for model in models:
                old = [x for x in arguments if jax.typeof(x) == jax.typeof(model)]
                choice = inner.rng.random()
                if old and choice < 0.2:
                    results.append(inner.rng.choice(old))
                elif old and model.ndim and choice < 0.5:
                    x = inner.rng.choice(old)
                    results.append(x.at[inner.index(len(x))].set(inner.like(x[0]), mode="drop"))
                else:
                    x = inner.like(model)
                    results.append(x if is_integer(x) else jnp.sin(x))
            return results

        return apply

    def control(self):
        if not self.depth:
            return self.elementwise()
        state = [self.pick() for _ in range(self.rng.randint(1, 3))]
        step, kind = self.function(state), self.rng.randrange(4)
        if kind == 0:
            branches = [step, *(self.function(state) for _ in range(self.rng.randint(1, 2)))]
            return lax.switch(self.index(len(branches)), branches, *state)
        if kind == 1 and not self.differentiable:
            limit = self.shaped((), True) % 5
            return lax.while_loop(
                lambda c: c[0] < limit,
                lambda c: (c[0] + 1, step(*c[1], c[0])),
                (jnp.int32(0), state),
            )[1]
        length = self.rng.choice([1, 3, 15])
        xs = self.shaped((length, self.rng.choice([1, 3])), self.rng.random() < 0.5)
        step = jax.checkpoint(step) if kind == 2 else step

        def body(carried, x):
            return step(*carried, x), carried[0]

        final, stacked = lax.scan(body, state, xs, reverse=self.rng.random() < 0.3)
        return [*final, stacked]

    def write(self, count):
        kinds = [self.elementwise] * 3 + [self.move, self.control] * 2
        kinds += [self.window, self.gather, self.scatter, self.reduce, self.order, self.product]
        kinds += [self.linear_algebra, self.bits, self.complex_numbers]
        for _ in range(count):
            for x in jax.tree.leaves(self.rng.choice(kinds)()):
                x = x.ravel()[:LARGEST] if x.size > LARGEST or x.ndim > 3 else x
                self.pool.append(x.astype(jnp.int32 if is_integer(x) else x.dtype))


def _across_members(rng, batched, arguments):
    """Repeats the batched function, with something between the trips that all members share."""
    kind = rng.randrange(4)
    if kind == 0:
        return lambda *xs: [x - x.max(0, keepdims=True) + jnp.roll(x, 1, 0) for x in batched(*xs)]

    def step(i, carried, xs):
        results = batched(*(x + i.astype(x.dtype) for x in xs))
        count = carried[0] + sum(x.reshape(len(x), -1)[:, 0] % 3 for x in results if is_integer(x))
        total = carried[2] + sum(x.sum() for x in results if not is_integer(x))
        count = lax.cond((count % 7 == 0).any(), lambda: count + 2, lambda: count + 1)
        return (
            count,
            results,
            total if kind == 1 else jnp.sin(total / 99) if kind == 2 else carried[2],
        )

    def program(*xs):
        results = batched(*xs)
        start = (jnp.zeros(len(results[0]), jnp.int32), results, jnp.ones((), arguments[0].dtype))
        return lax.while_loop(
            lambda c: (c[1][0] < 4).any(), lambda c: (c[0] + 1, step(*c, xs)), (jnp.int32(0), start)
        )

    return program


def draw(seed):
    """A function and its arguments."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    differentiable = rng.random() < 0.25
    shapes = [Writer(rng.random(), [], 0, False).shape() for _ in range(4)]
    member_seed, length = rng.random(), rng.randint(4, 9)

    def member(*arguments):
        writer = Writer(member_seed, arguments, 2, differentiable)
        writer.write(length)
        return [*writer.pool[-3:], writer.pick(False)]

    function, batches = member, rng.choice([[], [3], [11], [19], [37], [5, 4], [2, 9]])
    for extent in batches:
        axes = [rng.choice([None, 0, 0, rng.randint(0, len(shape))]) for shape in shapes]
        axes[rng.randrange(4)] = 0
        function = jax.vmap(function, tuple(axes))
        shapes = [
            shape if axis is None else (*shape[:axis], extent, *shape[axis:])
            for shape, axis in zip(shapes, axes, strict=True)
        ]
    arguments = [numbers.normal(size=shape) for shape in shapes[:2]]
    arguments += [numbers.integers(-99, 99, shape, np.int32) for shape in shapes[2:]]
    arguments = list(map(jnp.asarray, arguments))
    if differentiable:

        def loss(*xs):
            return sum(jnp.sin(x).sum() for x in function(*xs) if not is_integer(x))

        return jax.value_and_grad(loss, (0, 1)), arguments
    if batches and rng.random() < 0.3:
        return _across_members(rng, function, arguments), arguments
    return function, arguments
