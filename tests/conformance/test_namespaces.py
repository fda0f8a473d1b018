"""Each namespace beside its JAX twin."""

import inspect

import jax
import jax.scipy.fft
import jax.scipy.linalg
import numpy as np
import pytest

import jaxkernels

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("ours", "twin"),
    [
        (jaxkernels.linalg, jax.numpy.linalg),
        (jaxkernels.scipy.linalg, jax.scipy.linalg),
        (jaxkernels.lax.linalg, jax.lax.linalg),
        (jaxkernels.fft, jax.numpy.fft),
        (jaxkernels.scipy.fft, jax.scipy.fft),
    ],
)
def test_namespaces_have_their_twins_names_and_signatures(ours, twin):
    def parameters(fn):
        return [(p.name, p.kind, p.default) for p in inspect.signature(fn).parameters.values()]

    for name in dir(twin):
        if not name.startswith("_"):
            assert name in ours.__all__
            mine, theirs = getattr(ours, name), getattr(twin, name)
            if mine is jaxkernels.scipy.linalg.schur or twin is jax.scipy.fft:
                # SciPy's other parameters follow JAX's.
                assert parameters(mine)[: len(parameters(theirs))] == parameters(theirs)
            else:
                assert mine is theirs or parameters(mine) == parameters(theirs), name


def test_gradient_of_a_hermitian_solve_where_stock_is_wrong():
    a, b = np.array([[2, 1j], [-1j, 3]]), np.array([1 + 1j, 2])
    grad = jax.grad(lambda b: jaxkernels.scipy.linalg.solve(a, b, assume_a="pos")[0].real)(b)
    np.testing.assert_allclose(grad, np.linalg.inv(a)[0], atol=1e-15)
