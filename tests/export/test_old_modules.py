"""Modules from stock JAX, old and current, give the right results once upgraded.

legacy/ was exported by jaxlib 0.4.13, one routine at a time. make_old_samples.py made old_jax/.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_support import HERE, arrays, assert_same, each_engine, in_jax, needs_flatbuffers
from make_old_samples import routines

from jaxkernels import export
from support import adjoint, assert_small, each_dtype, norm, normal, seeded, well_conditioned, wide

LEGACY = sorted(path.stem for path in (HERE / "legacy").glob("*.mlirbc"))


def assert_unitary(q):
    assert_small(adjoint(wide(q)) @ q - np.eye(q.shape[-1]), 1, q.dtype, q.shape[-2])


def assert_equals(product, a):
    assert_small(product - a, norm(a), a.dtype, max(a.shape[-2:]))


def check_eigvals(a, results, expected):
    assert_same([np.sort(results[0])], [np.sort(expected[0])])


def check_eig(a, results, expected):
    w, v = map(wide, results)
    check_eigvals(a, results, expected)
    assert_small(a @ v - v * w[..., None, :], norm(a), a.dtype, a.shape[-1])
    np.testing.assert_allclose(np.linalg.norm(v, axis=-2), 1, 20 * np.finfo(a.dtype).eps)


def check_eigh(a, results, expected):
    (v, w), (old_v, old_w) = results, expected
    assert_same([w], [old_w])
    assert_unitary(v)
    hermitian = (wide(old_v) * old_w[..., None, :]) @ adjoint(old_v)
    assert_equals((wide(v) * w[..., None, :]) @ adjoint(v), hermitian.astype(a.dtype))


def check_schur(a, results, expected):
    t, z = results
    assert not np.tril(t, -1 if t.dtype.kind == "c" else -2).any()
    assert_unitary(z)
    assert_equals(wide(z) @ t @ adjoint(z), a)


def check_svd(a, results, expected):
    u, s, vh = results
    assert_same([s], [expected[1]])
    assert_unitary(u)
    assert_unitary(adjoint(vh))
    assert_equals((wide(u) * s[..., None, :]) @ vh, a)


# For the programs whose results are not unique.
CHECKS = {
    "eig_right": check_eig,
    "eigvals": check_eigvals,
    "eigh_upper": check_eigh,
    "schur": check_schur,
    "svd_thin": check_svd,
}


def test_no_legacy_module_is_missing():
    assert len(LEGACY) == 31


@each_engine
@pytest.mark.parametrize("name", LEGACY)
def test_legacy_modules(name, engine):
    archive = np.load(HERE / "legacy" / f"{name}.npz")
    inputs, expected = arrays(archive, "in"), arrays(archive, "out")
    results = engine(export.upgrade((HERE / "legacy" / f"{name}.mlirbc").read_bytes()), *inputs)
    assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in expected]
    if check := CHECKS.get(name.rpartition("_")[0]):
        check(inputs[0], results, expected)
    else:
        assert_same(results, expected)


@pytest.mark.parametrize("path", sorted((HERE / "old_jax").iterdir()), ids=lambda path: path.stem)
def test_every_routine_in_each_format(path):
    archive = np.load(path)
    inputs = arrays(archive, "in")
    shapes = inputs if "symbolic" in path.stem else ()
    module = export.upgrade(archive["module"].tobytes(), *shapes)
    assert_same(in_jax(module, *inputs), arrays(archive, "out"))


def stock_results(function, *inputs):
    with jax.default_device(jax.devices("cpu")[0]):
        quickly = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
        return jax.tree.leaves(quickly(*inputs))


@each_dtype
@pytest.mark.unfused
def test_every_routine_of_current_jax(dtype):
    def program(a, unused, b):
        band = a[..., 0], a[..., 1], a[..., 2]
        return [
            *routines(a, unused, b),
            jax.lax.linalg.tridiagonal_solve(*band, b),
            jax.lax.linalg.ormqr(a, a[..., 0] / 4, b, transpose=True),
        ]

    inputs = [normal(seeded(dtype, n), (2, 4, n), dtype) for n in (4, 1, 5)]
    with jax.numpy_dtype_promotion("standard"):
        lowered = (
            jax.jit(program, keep_unused=True).trace(*inputs).lower(lowering_platforms=("cpu",))
        )
        expected = stock_results(program, *inputs)
    assert_same(in_jax(export.upgrade(lowered.as_text()), *inputs), expected)


@each_engine
@needs_flatbuffers
def test_a_program_exported_by_current_jax(engine):
    def program(a, b):
        w, v = jnp.linalg.eigh(a)
        u, s, vh = jnp.linalg.svd(b, full_matrices=False)
        return jnp.linalg.solve(a, b), w, (v * w[:, None]) @ v.mT, s, u @ vh

    a, b = (well_conditioned(seeded(n), (3, 4, n), "float64") for n in (4, 2))
    # The branch for a GPU calls cuSOLVER, and must be left out.
    exported = jax.export.export(jax.jit(program), platforms=["cuda", "cpu"])(a, b)
    assert "lapack_dgesdd_ffi" in exported.mlir_module()
    assert_same(engine(export.upgrade(exported.serialize()), a, b), stock_results(program, a, b))
