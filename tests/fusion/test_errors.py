"""Programs that can raise an error from a callback, as those built on equinox can."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fusion_support import TARGET, compare, on_the_cpu, regions
from jax import lax

import jaxkernels
from support import normal, seeded

pytestmark = on_the_cpu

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


def test_a_callback_that_is_given_the_data_stays_with_xla():
    def program(x):
        x = jnp.sin(x)
        x = lax.cond((x > 0).any(), lambda: jax.pure_callback(np.cos, jax.typeof(x), x), lambda: x)
        return jnp.sin(x)

    assert compare(program, X).count(f"@{TARGET}") >= 2
