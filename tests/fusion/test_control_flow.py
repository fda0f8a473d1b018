"""Loops and branches whose members differ, and what crosses the batch inside them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fusion_support import TARGET, assert_one_kernel, compare, on_the_cpu, regions
from jax import lax

import jaxkernels
from support import normal, seeded

X = normal(seeded("fusion"), (37, 3), "float64")
W = normal(seeded("weights"), (3, 3), "float64") / 2


def grow(x):
    return lax.while_loop(
        lambda c: jnp.abs(c[0]).sum() < 50, lambda c: (1.5 * c[0], c[1] + 1), (x, 0)
    )


def until_all_are_large(step, *state):
    """A loop on `any(active)`. `step(active, x, *state)` gives the next x and state."""

    def active(x):
        return jnp.abs(x).sum(1, keepdims=True) < 50

    return lambda x: lax.while_loop(
        lambda c: active(c[0]).any(), lambda c: step(active(c[0]), *c), (x, *state)
    )


def held(active, x):
    return jnp.where(active, 1.5 * x, x)


@pytest.mark.kernel
def test_each_group_of_lanes_leaves_a_mapped_loop_by_itself():
    assert_one_kernel(jax.vmap(grow), X)
    assert_one_kernel(jax.vmap(jax.vmap(grow)), X[:35].reshape(5, 7, 3))


def test_a_counter_that_nothing_reads_is_no_reason_to_wait():
    loop = until_all_are_large(lambda active, x, count: (held(active, x), count + 1), 0)
    assert_one_kernel(lambda x: loop(x)[0], X)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "loop",
    [
        until_all_are_large(lambda active, x, count: (held(active, x), count + 1), 0),
        until_all_are_large(lambda active, x: (1.5 * x,)),
        until_all_are_large(lambda active, x, y: (held(active, x), y + 1), jnp.zeros(37)),
        until_all_are_large(lambda active, x, total: (held(active, x), total + x.sum(0)), W[0]),
        until_all_are_large(
            lambda active, x: (held(active, x * jnp.where((x < 0).all(), 2.0, 1.0)),)
        ),
    ],
    ids=["shared counter", "not held", "partly held", "shared sum", "second vote"],
)
def test_members_wait_for_each_other_if_further_trips_matter(loop):
    assert_one_kernel(loop, X, lockstep=True)


@pytest.mark.parametrize("agrees", [True, False])
def test_a_carried_copy_of_the_flag_counts_only_if_it_starts_equal(agrees):
    def program(x):
        def step(carried):
            x, active = carried
            return jnp.where(active, 1.5 * x, x), active & (1.5 * x < 1)

        return lax.while_loop(lambda c: (c[0] < 1).any(), step, (x, x < (1 if agrees else 2)))[0]

    assert_one_kernel(program, np.abs(X[:, 0]) + np.arange(37) // 16, lockstep=not agrees)


@pytest.mark.parametrize("skips_only_idle_work", [True, False])
def test_a_branch_on_any_is_taken_by_group_only_if_the_others_do_not_care(skips_only_idle_work):
    def step(_, x):
        large = x > 2
        halved = jnp.where(large, x / 2, x if skips_only_idle_work else x - 0.1)
        return 1.1 * lax.cond(large.any(), lambda: halved, lambda: x)

    assert_one_kernel(
        lambda x: lax.fori_loop(0, 9, step, x), X[:, 0], lockstep=not skips_only_idle_work
    )


def test_a_finished_member_does_not_keep_an_inner_loop_alive():
    def program(x):
        def step(x):  # For a finished member, this would never end.
            return lax.while_loop(lambda y: (y < x + 1) | (x >= 3), lambda y: y + 0.5, x)

        return lax.while_loop(lambda x: x < 3, step, x)

    x = np.arange(-5.0, 3)
    with jaxkernels.enabled(fuse="always"):
        np.testing.assert_array_equal(jax.jit(jax.vmap(program))(x), np.full(8, 3.0))


def recurrent_loss(w, scale, xs):
    def loss(x):
        step = jax.checkpoint(lambda h, _: (jnp.tanh(w @ h * scale + x), h[0]))
        return lax.scan(step, x, length=40)[1].sum()

    return jax.vmap(loss)(xs).mean()


@pytest.mark.kernel
def test_the_gradient_of_shared_parameters_is_summed_in_the_kernel():
    assert_one_kernel(jax.value_and_grad(recurrent_loss, (0, 1)), W, 0.9, X)


def test_long_sums_over_the_batch_are_accurate_and_repeatable():
    x = np.full((300_001, 2), 0.1, np.float32)
    with jaxkernels.enabled(fuse="always"):
        total = jax.jit(lambda x: (x * x[:, ::-1]).sum(0))
        assert TARGET in total.lower(x).as_text()
        assert len({np.asarray(total(x)).tobytes() for _ in range(5)}) == 1
        np.testing.assert_allclose(total(x), 3000.01, rtol=2e-6)


def test_long_sums_within_a_member_are_accurate():
    x = np.full((3, 100_003), 0.1, np.float32)
    with jaxkernels.enabled(fuse="always"):
        sums, products = jax.jit(jax.vmap(lambda x: (jnp.cumsum(x)[:1] + x.sum(), x @ x)))(x)
    np.testing.assert_allclose(sums, 10000.4, rtol=5e-6)
    np.testing.assert_allclose(products, 1000.03, rtol=5e-6)


@on_the_cpu
def test_a_loop_that_mixes_members_stays_with_xla_and_its_body_is_fused():
    def step(_, x):
        return jax.vmap(lambda x: grow(x)[0] / 40)(x - x.mean(0, keepdims=True))

    def program(x):
        return lax.fori_loop(0, 30, step, x)

    x = np.tile(X, (60, 1))
    assert "stablehlo.while" in compare(program, x, fuse=True, tolerance=1e-6)
    assert [(each.batch, each.loops) for each in regions(program, x, fuse=True)] == [((2220,), 1)]


@pytest.mark.kernel
def test_a_loop_with_no_batch_is_one_kernel():
    def run(xs):
        def step(p, x):
            p = jnp.linalg.inv(p + jnp.outer(x, x)) + jnp.eye(3)
            return p, jnp.linalg.slogdet(p)[1]

        return lax.scan(step, jnp.eye(3), xs)

    assert_one_kernel(run, np.tile(X, (9, 1)))


def test_a_result_does_not_depend_on_its_place_or_its_neighbours():
    def member(x):
        return jnp.linalg.solve(W + jnp.outer(x, x), jnp.sin(grow(x)[0]))

    order, spoiled = seeded("order").permutation(37), X.copy()
    spoiled[::2] = np.nan
    with jaxkernels.enabled(fuse="always"):
        run = jax.jit(jax.vmap(member))
        np.testing.assert_array_equal(run(X[order]), run(X)[order])
        np.testing.assert_array_equal(run(spoiled)[1::2], run(X)[1::2])


def test_carried_arrays_may_trade_places_while_they_are_updated():
    def member(a, b, rows):
        def step(carried, row):
            a, b, _ = carried
            return (b.at[row].add(a[row + 1]), a.T, b[row]), a[row]

        return lax.scan(step, (a, b, a[0]), rows)

    a = normal(seeded("trade"), (2, 9, 70, 70), "float64")
    assert_one_kernel(jax.vmap(member), *a, seeded("rows").integers(-3, 75, (9, 12)))


def test_empty_arrays_and_loops_that_never_run():
    def member(x, empty):
        x, stacked = lax.scan(lambda x, e: (x + 1, x), x, empty)
        x = lax.fori_loop(0, 7, lambda i, x: jnp.concatenate([x, empty]) + empty.sum(), x)
        return x + empty @ empty, stacked, jnp.pad(empty, 2)

    compare(jax.vmap(member), X, np.zeros((37, 0)))


def with_history(x):
    def step(active, x, count, history):
        return held(active, x), count + 1, history.at[:, count % 400].add(x)

    _, count, history = until_all_are_large(step, 0, jnp.ones((len(x), 400, 3)))(x)
    return history, history[:, 1], count


@pytest.mark.kernel
@pytest.mark.parametrize("members", [32, 37])
def test_a_group_in_lockstep_works_in_its_part_of_a_result(members):
    assert_one_kernel(with_history, X[:members], lockstep=True)


@on_the_cpu
def test_in_lockstep_a_result_is_not_also_kept_as_state():
    with jaxkernels.enabled(fuse="always"):
        compiled = jax.jit(with_history).lower(jax.ShapeDtypeStruct((4096, 3), X.dtype)).compile()
    memory = compiled.memory_analysis()
    assert memory.temp_size_in_bytes < memory.output_size_in_bytes / 20


@on_the_cpu
def test_a_loop_carries_equal_slots_once_and_constant_ones_not_at_all(tmp_path, monkeypatch):
    def member(x):
        def step(state):
            a, twin, late, _, constant, count = state
            # The next two start as twins too, and part on later trips.
            return jnp.sin(a) + constant, jnp.sin(twin) + constant, a, late, constant, count + 1

        return lax.while_loop(lambda state: state[-1] < 5 + x[0], step, (x, x, x, x, 2 * x, 0.0))

    monkeypatch.setenv("JAXKERNELS_FUSION_DUMP", str(tmp_path))
    assert_one_kernel(jax.vmap(member), X)
    graph = "".join(path.read_text() for path in tmp_path.glob("*.graph"))
    (loop,) = (line.partition("= while(")[0] for line in graph.splitlines() if "= while(" in line)
    assert loop.count("float64[1, 3]") == 3


@pytest.mark.parametrize("shift", [0, 1])
def test_a_finished_member_may_write_back_the_row_that_it_has_read(shift):
    def save(active, history, row, x):
        return history.at[row].set(jnp.where(active, x, history[row + shift if shift else row]))

    def step(active, x, rows, history):
        history = jax.vmap(save)(active, history, rows, x)
        return held(active, x), jnp.where(active[:, 0], rows + 1, rows), history

    rows = np.resize([0, -4, 7, -30, 2**32 + 1, 3 - 2**32, 2**32 - 2, -3 - 2**32], 37)
    loop = until_all_are_large(step, rows, normal(seeded("history"), (37, 20, 3), "float64"))
    assert_one_kernel(loop, X, lockstep=bool(shift))
