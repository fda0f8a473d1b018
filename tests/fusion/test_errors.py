"""Programs that can raise an error from a callback, as those built on equinox can."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fusion_support import TARGET, assert_close, compare, regions
from jax import lax

import jaxkernels
from support import normal, on_gpu, seeded

X = normal(seeded("errors"), (300, 3), "float64")


def checked(report, holds=lambda x, limit: ~(x > limit).any()):
    """Two loops, with a check between them. `report(number of the worst row)` gives the next x."""

    def smooth(x):
        return lax.fori_loop(0, 9, lambda _, x: x + jnp.sin(x[:, ::-1]) / 9, x)

    def program(x, limit):
        x = smooth(x)

        def fail():
            return jax.pure_callback(report, jax.typeof(x), x.max(1).argmax())

        return smooth(lax.cond(~holds(x, limit), fail, lambda: x))

    return program


def refuse(row):
    raise ValueError(f"row {row} is too large")


@pytest.mark.parametrize("holds", [lambda x, y: ~(x > y).any(), lambda x, y: (x <= y).all()])
def test_a_check_does_not_end_a_region_and_still_raises(holds):
    program = checked(refuse, holds)
    found = [each for each in regions(program, X, 9.0) if each.batch]
    assert [(each.loops, each.lockstep) for each in found] == [(2, False)]
    compare(program, X, 9.0)
    spoiled = X.copy()
    spoiled[211, 1] = 20
    with jaxkernels.enabled(fuse="always"), pytest.raises(Exception, match="row 211 is too large"):
        jax.block_until_ready(jax.jit(program)(spoiled, 9.0))


def test_a_callback_that_returns_after_all_gives_the_unfused_results():
    compare(checked(lambda row: np.full(X.shape, row / 300)), X, 0.0)


def test_the_unfused_copy_may_hold_running_totals_and_our_targets():
    check = checked(lambda row: np.full(X.shape, row / 300))

    def program(x):
        x = check(x.cumsum(1), 0.0).cumsum(1)
        return jnp.linalg.solve(jax.vmap(jnp.diag)(x + 9), x[..., None])

    compare(program, X)


def test_a_callback_that_is_given_the_data_stays_with_xla():
    def program(x):
        x = jnp.sin(x)
        x = lax.cond((x > 0).any(), lambda: jax.pure_callback(np.cos, jax.typeof(x), x), lambda: x)
        return jnp.sin(x)

    assert compare(program, X).count(f"@{TARGET}") >= 2


def test_the_unfused_copy_costs_nothing_until_it_is_needed():
    with jaxkernels.enabled(fuse="always"):
        lowered = jax.jit(checked(refuse)).lower(X, 9.0)
        assert "stablehlo.while" not in lowered.as_text()
        copies = int(on_gpu())  # There XLA copies the result of a branch.
        assert lowered.compile().memory_analysis().temp_size_in_bytes < (copies + 1 / 4) * X.nbytes


def test_the_unfused_copy_keeps_float64_and_runs_beside_any_device():
    program, x = checked(lambda row: np.zeros(X.shape, "float32")), X.astype("float32")

    def wider(x):
        return program(x, 0.0).astype("float64") + 1e-12 + x.astype("float64")

    expected = jax.jit(wider)(x)
    with jaxkernels.enabled(fuse="always"):
        result = jax.jit(wider)(jax.device_put(x, jax.devices()[-1]))
    assert result.devices() == {jax.devices()[-1]}
    assert_close(result, expected, 1e-14)


@pytest.mark.parametrize("mapped", [False, True])
def test_the_unfused_copy_may_name_a_mesh_of_one_device(mapped):
    mesh = jax.sharding.Mesh(jax.devices()[-1:], ("batch",))

    def program(x):
        def fail():
            y = jax.pure_callback(lambda: np.ones(X.shape), jax.ShapeDtypeStruct(X.shape, X.dtype))
            return y if mapped else lax.with_sharding_constraint(y, jax.NamedSharding(mesh, rows))

        return jnp.sin(lax.cond((x > 0).any(), fail, lambda: jnp.cos(x))) + x

    rows = jax.P("batch")
    options = {"mesh": mesh, "in_specs": rows, "out_specs": rows, "check_vma": False}
    x = jax.device_put(X, jax.NamedSharding(mesh, rows))
    text = compare(jax.shard_map(program, **options) if mapped else program, x)
    assert TARGET in text
    assert "stablehlo.sine" not in text
