"""The contract. SciPy stands in for stock JAX, which lacks some of these on some devices."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import support
from support import normal
from support.contract import Case, Contract


@dataclasses.dataclass(frozen=True)
class SciPyCase(Case):
    n: int = 3
    # Takes one member's operands.
    scipy: Callable | None = None
    # Takes the operands, and returns arrays with the shapes and dtypes of the results.
    like: Callable = lambda *operands: operands[-1]

    def stock(self, *operands):
        types = jax.eval_shape(self.like, *operands)

        def on_host(*arrays):
            batch = np.broadcast_shapes(*(x.shape[:-2] for x in arrays))
            arrays = [np.broadcast_to(support.wide(x), batch + x.shape[-2:]) for x in arrays]
            results = jax.tree.map(lambda t: np.zeros(batch + t.shape[-2:], t.dtype), types)
            for index in np.ndindex(batch) if arrays[0].size else ():
                member = self.scipy(*(x[index] for x in arrays))
                for result, x in zip(*map(jax.tree.leaves, (results, member)), strict=True):
                    result[index] = x
            return results

        return jax.pure_callback(on_host, types, *operands, vmap_method="broadcast_all")


def general(rng, batch, n, dtype):
    return (normal(rng, (*batch, n, n), dtype),)


def right_of_zero(rng, batch, n, dtype):
    return (normal(rng, (*batch, n, n), dtype) + 5 * np.eye(n, dtype=dtype),)


def tall(rng, batch, n, dtype):
    return (normal(rng, (*batch, n + 1, n), dtype),)


def equation(rng, batch, n, dtype):
    a, b = (right_of_zero(rng, batch, order, dtype)[0] for order in (n, 2))
    return a, b, normal(rng, (*batch, n, 2), dtype)


def as_complex(a):
    return a.astype(np.promote_types(a.dtype, np.complex64))


def named(name, operands, **options):
    def apply(m, *xs):
        return getattr(m.scipy.linalg, name)(*xs)

    return SciPyCase(name, apply, operands, scipy=getattr(scipy.linalg, name), **options)


CASES = [
    named("expm", general),
    named("sqrtm", right_of_zero, like=as_complex),
    named("logm", right_of_zero, like=as_complex),
    named("polar", tall, like=lambda a: (a, a[..., 1:, :])),
    named("solve_sylvester", equation),
    SciPyCase(
        "funm_hermitian",
        lambda m, a: m.scipy.linalg.funm_hermitian(a, jnp.exp),
        general,
        scipy=lambda a: scipy.linalg.expm((a + a.conj().T) / 2),
    ),
]


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture(autouse=True, scope="module")
def _compile_quickly():
    """These programs are long and run once, and what they check is settled before code is made."""
    jax.config.update("jax_disable_most_optimizations", not support.on_gpu())
    yield
    jax.config.update("jax_disable_most_optimizations", False)


class TestMatrixFunctions(Contract):
    # These are composite functions, which `enable()` does not replace.
    test_enable_gives_stock_answers_from_our_kernels = None

    @pytest.mark.parametrize("keeps_targets", [True, False])
    def test_export_with_a_symbolic_batch(self, case, keeps_targets):
        if not keeps_targets and support.on_gpu() and case.operands in (right_of_zero, equation):
            pytest.skip("stock JAX has no Schur form on a GPU")
        super().test_export_with_a_symbolic_batch(case, keeps_targets)
