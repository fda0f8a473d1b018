"""Our error beside LAPACK's."""

import jax
import jax.numpy as jnp
import numpy as np

# The contract: our error is below this many times LAPACK's on the same input. By luck that can be
# nothing, so it counts as at least LEAST_ERROR eps.
TIMES_LAPACKS, LEAST_ERROR = 10, 2


def errors(results, exact):
    """For each leaf, the largest error over the largest entry, in eps. Integers must be equal."""

    def error(x, y):
        if not jnp.issubdtype(x.dtype, jnp.inexact):
            return 0 if x.dtype == jax.dtypes.float0 or np.array_equal(x, y) else np.inf
        difference = np.abs(x - y).max(initial=0)
        return difference and difference / np.abs(y).max() / np.finfo(x.dtype).eps

    return np.array(jax.tree.leaves(jax.tree.map(error, results, exact)), float)


def allowed_errors(rough, fine):
    """Given LAPACK's results in single and in double precision.

    Counted in eps, its error in single precision stands for its error in double precision too.
    """
    allowed = TIMES_LAPACKS * np.maximum(errors(rough, fine), LEAST_ERROR)
    assert np.isfinite(allowed).all()
    return allowed


def types_of(tree):
    return jax.tree.structure(tree), [(x.shape, x.dtype) for x in jax.tree.leaves(tree)]
