"""Programs that are easy to get wrong: sums that meet, rare types, and long chains."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fusion_support import TARGET, compare, regions
from jax import lax

import jaxkernels
from support import normal, seeded

X = normal(seeded("odd"), (37,), "float64")


def accumulate(term, start=0.0):
    return lax.fori_loop(0, 7, lambda i, total: total + term(i.astype(float)), start)


def sum_starts_an_accumulator(x):
    return accumulate(lambda i: jnp.sin(x * i).sum(), jnp.cos(x).sum())


def loop_subtracts_an_earlier_sum(x):
    earlier = jnp.sin(x).sum()
    return accumulate(lambda i: jnp.cos(x * i).sum() - earlier)


def branch_returns_an_earlier_sum(x):
    earlier = jnp.sin(x).sum()
    return lax.cond(x[0] > 100, lambda: jnp.cos(x).sum(), lambda: earlier)


def two_scatters_into_one_array(x):
    where = (9 * x).astype(int) % 5
    return jnp.ones(5).at[where].add(jnp.sin(x)).at[4 - where].add(jnp.cos(x))


def sum_along_one_of_two_axes(x):
    def step(_, state):
        total, grid, row, bins = state
        row = jnp.sin(row)
        grid = jnp.exp(jnp.sin(grid * row[None] / 10))
        return total + row.sum(), grid, row, bins.at[(x[:2] > 0).astype(int)].add(row)

    return lax.fori_loop(0, 50, step, (0.0, x[:4].reshape(2, 2), x[:2], jnp.zeros(4)))


def sum_wraps_before_it_is_widened(x):
    def term(i):
        wrapped = (50 * x[:, None] + i * jnp.ones((1, 4))).astype(jnp.int8).sum(0, dtype=jnp.int8)
        return lax.dot(wrapped, jnp.full(4, 3, jnp.int8), preferred_element_type=jnp.int32)

    return accumulate(term, jnp.int32(0))


def terms_cancel_before_they_are_narrowed(x):
    huge = jnp.where(x[:36] < 99, 2.0**200, 0) * np.resize([1.0, -1.0], 36)
    return accumulate(lambda i: (huge * i).sum().astype(jnp.float32), jnp.float32(1))


def flag_is_needed_on_both_sides_of_a_callback(x):
    flag = jnp.sin(x[0]) > 0
    y = jax.pure_callback(lambda y: y, jax.typeof(x[0]), jnp.where(flag, x[0], 1.0))
    return jnp.where(flag, y, 2.0)


def long_chain_of_flags(x):
    flag, first = x[0] > -9, x[0]
    for i in range(600):
        flag = lax.bitwise_and(flag, lax.lt(first, i + 9.0))
    return lax.fori_loop(0, 7, lambda _, x: jnp.where(flag, jnp.sin(x), x), x)


def long_chain_of_views(x):
    y = jnp.cumsum(jnp.outer(x, jnp.arange(99.0)), 1)
    for _ in range(1100):
        y = lax.rev(y, (1,))
    return jnp.sin(y)


def complex_constants(x):
    z = x.astype(complex)[:, None]
    table = np.exp(1j * np.arange(150))[None]
    odd = np.array([[1j / 3, complex(-0.0, np.inf), np.nan]])
    return jnp.exp(z * (1 + 0.1j)), z * table, jnp.where(z.real > 0, odd, z), jnp.fft.fft(z * table)


def linear_algebra_with_empty_results(x):
    a = jnp.sin(x[:, None, None] * jnp.arange(9.0).reshape(1, 3, 3))
    return jaxkernels.linalg.svdvals(a), jaxkernels.linalg.qr(a, mode="r"), jnp.linalg.eigvalsh(a)


def every_pair_of_members(x):
    return lax.fori_loop(0, 3, lambda _, x: jnp.sin(x[:, None] - x[None]).mean(1), x)


def batch_is_merged_with_another_dimension(x):
    rows = jnp.sin(jnp.outer(x, jnp.arange(12.0))).reshape(37 * 4, 3)
    return jnp.cumsum((rows @ np.tri(3) + jnp.arange(37.0 * 4)[:, None]).reshape(37, 2, 6), 1)


def slow_functions_of_repeated_entries(x):
    def member(x):
        row, column = jnp.sin(x * jnp.arange(30.0)), jnp.arange(1.0, 6)[:, None]
        rows, columns = jnp.broadcast_arrays(row, column)
        return jnp.exp(rows) * (columns / x) + jnp.sqrt(jnp.full_like(rows, x * x)) + rows / columns

    return jax.vmap(member)(x)


def transposes_that_undo_each_other_or_not(x):
    cube = jnp.sin(x[:, None, None, None] * jnp.arange(125.0).reshape(1, 5, 5, 5))
    turned = cube.transpose(0, 2, 3, 1)
    return jnp.cos(turned.transpose(0, 3, 1, 2)), jnp.cos(turned.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    "program",
    [
        sum_starts_an_accumulator,
        loop_subtracts_an_earlier_sum,
        branch_returns_an_earlier_sum,
        two_scatters_into_one_array,
        sum_along_one_of_two_axes,
        sum_wraps_before_it_is_widened,
        terms_cancel_before_they_are_narrowed,
        flag_is_needed_on_both_sides_of_a_callback,
        long_chain_of_flags,
        long_chain_of_views,
        complex_constants,
        linear_algebra_with_empty_results,
        every_pair_of_members,
        batch_is_merged_with_another_dimension,
        slow_functions_of_repeated_entries,
        transposes_that_undo_each_other_or_not,
    ],
)
def test_results_are_the_unfused_ones(program):
    assert TARGET in compare(program, X)


def test_random_numbers_are_the_same_bit_for_bit():
    def draw(key):
        first, second = jax.random.split(jax.random.fold_in(key, 7))
        return jax.random.bits(first, (3,)), jax.random.uniform(second, (70,), jnp.float32)

    keys = jax.random.split(jax.random.key(0), 19)
    assert TARGET in compare(jax.vmap(draw), keys, tolerance=0)
    assert TARGET in compare(jax.vmap(lambda key: jax.random.normal(key, (5,))), keys)


def test_a_later_region_computes_a_stencil_again_and_does_not_read_it():
    def program(x):
        arms = x[:, None] - jnp.arange(16.0)[None]
        weights = (1 - arms * arms).reshape(-1, 8, 2).prod(2)
        crowded = jnp.sort(weights[:, 0] + arms[:, 5])  # It mixes members.
        return (weights * crowded[:, None]).sum(1) + arms.max(1) * crowded

    calls = [
        line for line in compare(program, np.linspace(0, 1, 37)).splitlines() if TARGET in line
    ]
    assert len(calls) >= 2
    assert not re.search(r"37x\d", calls[-1].rpartition(" : ")[2])


def test_one_array_of_zeros_may_lie_along_the_batch_and_across_it():
    """Saving a module merges equal arrays in this way."""

    def program(x):
        def step(_, x):
            zeros = jnp.zeros(8)
            x -= jnp.maximum(x.sum(1), zeros)[:, None]
            return jnp.maximum(jnp.cumsum(x, 1), zeros[None]) / 4 + jnp.sin(x)

        return jax.lax.fori_loop(0, 5, step, x)

    x = np.sin(np.arange(64.0)).reshape(8, 8)
    compare(program, x)
    assert [(each.batch, each.loops) for each in regions(program, x)] == [((8,), 1)]


@pytest.mark.usefixtures("on_cuda")
@pytest.mark.parametrize(
    "pick", [lambda flag: flag.astype("uint32"), lambda flag: jnp.where(flag, 2, 0)]
)
def test_a_loop_reads_the_row_that_a_flag_picks(pick):
    """On CUDA, the lowering looks for the direction in which such an index moves."""
    table = np.arange(3000.0).reshape(1000, 3)

    def program(x, table):
        return lax.fori_loop(0, 7, lambda i, x: x + table[pick(i > 3)].sum(), x)

    assert TARGET in compare(program, X, table)
