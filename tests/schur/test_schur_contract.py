"""The contract, for functions that depend on neither the values' order nor the vectors' signs."""

import re

import jax
import jax.numpy as jnp
import pytest
import scipy.linalg
from jax.sharding import AxisType, PartitionSpec

import jaxkernels
from jaxkernels.scipy import linalg as scipy_linalg
from support import assert_trees_close, normal, on_gpu, seeded
from support.contract import Case, Contract, gradient, mesh_of, run_without_collectives, shard

A = normal(seeded(), (8, 3, 3), "float64")
FORMS = A, A + 0j, tuple(scipy.linalg.hessenberg(A, calc_q=True))


def general(rng, batch, n, dtype):
    return (normal(rng, (*batch, n, n), dtype),)


def spectral_sums(m, a):
    w, vl, vr = m.lax.linalg.eig(a, enable_eigvec_derivs=True)
    return (jnp.exp(w / 2)[..., None, :] * (vl * vl + 2 * vr * vr)).sum(-1)


VALUES = Case("eigvals", lambda m, a: jnp.exp(m.linalg.eigvals(a) / 2).sum(-1), general, n=3)
VECTORS = Case("eig", spectral_sums, general, n=3)


@pytest.fixture
def case():
    return VECTORS


class TestEig(Contract):
    """Derivatives of vectors are slow to compile, so some of these take only the values'."""

    def test_derivatives_to_second_order(self):
        super().test_derivatives_to_second_order(VECTORS, "complex128")

    @pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
    def test_sharded_batch_stays_sharded(self, mode):
        super().test_sharded_batch_stays_sharded(VALUES, mode)

    @pytest.mark.parametrize("manual", [False, True])
    def test_derivatives_of_vectors_keep_a_sharded_type(self, manual):
        mesh, spec = mesh_of(AxisType.Explicit), PartitionSpec("batch")
        fn = gradient(VECTORS.ours, 1)
        fn = jax.shard_map(fn, in_specs=spec, out_specs=spec) if manual else fn
        with jax.set_mesh(mesh):
            (result,) = jax.jit(fn).trace(shard(mesh, A, "batch")).jaxpr.out_avals
        assert result.sharding.shard_shape(result.shape) == (2, 3, 3)

    @pytest.mark.parametrize("keeps_targets", [True, False])
    def test_export_with_a_symbolic_batch(self, case, keeps_targets):
        if on_gpu() and not keeps_targets:
            pytest.skip("JAX cannot export its own eig for a GPU")
        super().test_export_with_a_symbolic_batch(case, keeps_targets)

    def test_enable_gives_stock_answers_from_our_kernels(self):
        super().test_enable_gives_stock_answers_from_our_kernels(VALUES)


# Schur and Hessenberg have no derivatives, and stock JAX has them only on the CPU, so `Contract`
# does not fit them.


def forms(namespace, a):
    t, z = namespace.schur(a)
    triangular, unitary = namespace.rsf2csf(t, z)
    return (
        z @ t @ z.mT.conj(),
        unitary @ jnp.triu(triangular) @ unitary.mT.conj(),
        namespace.hessenberg(a, calc_q=True),
    )


@jax.jit
def ours(a):
    return forms(scipy_linalg, a)


def test_forms_under_nested_vmap_in_scan():
    mapped = jax.vmap(jax.vmap(ours, -1))
    stacked = jnp.moveaxis(A.reshape(2, 2, 2, 3, 3), 2, -1)
    with jax.enable_checks():
        actual = jax.jit(lambda a: jax.lax.map(mapped, a))(stacked)
    assert_trees_close(jax.tree.map(lambda x: x.reshape(A.shape), actual), FORMS, 1e-12)


@pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
def test_forms_keep_a_batch_sharded(mode):
    mesh = mesh_of(AxisType.Auto if mode == "auto" else AxisType.Explicit)
    spec = PartitionSpec("batch")
    fn = jax.shard_map(ours, in_specs=spec, out_specs=spec) if mode == "shard_map" else ours
    with jax.set_mesh(mesh):
        actual = run_without_collectives(fn, shard(mesh, A, "batch"))
    assert all(x.sharding.shard_shape(x.shape)[0] == 2 for x in jax.tree.leaves(actual))
    assert_trees_close(actual, FORMS, 1e-12)


def test_forms_export_with_a_symbolic_batch():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3, 3"), A.dtype)
    exported = jaxkernels.export.export(ours)(spec)
    assert all(f"@jaxkernels_{name}" in exported.mlir_module() for name in ("gees", "gehrd"))
    assert_trees_close(exported.call(A), FORMS, 1e-12)


def test_enable_runs_unmodified_jax_on_the_default_device():
    def program(a):
        root = jax.scipy.linalg.sqrtm(a[0])
        alone = jax.lax.linalg.schur(a, compute_schur_vectors=False)
        return forms(jax.scipy.linalg, a), root @ root, [jnp.trace(t, 0, 1, 2) for t in alone]

    with (
        jaxkernels.enabled(),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        lowered = jax.jit(program).lower(A)
        actual = lowered.compile()(A)
    assert not re.search("@(lapack|cusolver|cuhybrid)_", lowered.as_text())
    assert_trees_close(actual, (FORMS, A[0] + 0j, [A.trace(0, 1, 2)]), 1e-12)
