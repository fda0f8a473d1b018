"""The blocked kernels. `JAXKERNELS_CUDA_KERNELS=blocked` gives them all other kernel tests too."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import residuals

import support
from jaxkernels import linalg
from jaxkernels._src import routing
from jaxkernels._src.core import cuda_needs
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import positive_definite, seeded, to_numpy, well_conditioned, wide

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("cuda_kernels")]

ORDER = 131
SIZES = [(1, ORDER, "complex64")]
if support.on_gpu():
    SIZES += [
        (9, 129, "float32"),
        (3, 300, "complex128"),
        (2, 515, "float32"),
        (2, 1030, "float64"),
        (140, 120, "complex128"),
    ]


@pytest.mark.parametrize("family", residuals.TUNED)
@pytest.mark.parametrize(("batch", "n", "dtype"), SIZES)
def test_residuals(family, batch, n, dtype):
    residuals.check(family, batch, n, dtype)


def test_cholesky_of_several_panels_reports_its_first_fault():
    a = positive_definite(seeded(), (3, 290, 290), "complex64")
    a[1, 200, 200], a[2, 20, 20], a[2, 289, 270] = -1, -1, np.inf
    for upper in (False, True):
        factor, status = to_numpy(linalg.cholesky_ex(a, upper=upper))
        assert status.tolist() == [0, 201, -1]
        lower = wide(factor[0].T.conj() if upper else factor[0])
        assert not np.triu(lower, 1).any()
        residuals.assert_equals(lower[None] @ lower.T.conj(), a[:1])


@pytest.mark.parametrize("dtype", support.DTYPES)
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle_or_averages_both(upper, dtype):
    shape = (67, 259, 259) if support.on_gpu() else (1, 135, 135)  # The first suits cuBLASLt.
    a = positive_definite(seeded(), shape, dtype)
    unread = np.tril(np.ones(shape[1:], a.real.dtype), -1)
    unread, skew = unread if upper else unread.T, (unread - unread.T) * np.abs(a).mean()
    one_triangle = scipy_linalg.cholesky(np.where(unread, np.nan, a), lower=not upper)
    for factor in map(wide, (one_triangle, linalg.cholesky(a + skew, upper=upper))):
        lower = support.adjoint(factor) if upper else factor
        assert not np.triu(lower, 1).any()
        residuals.assert_equals(lower @ support.adjoint(lower), a)


@pytest.mark.skipif(not support.on_gpu(), reason="the emulator has no cuBLASLt")
@pytest.mark.parametrize(("n", "dtype"), [(256, "float32"), (203, "complex64"), (260, "float64")])
@pytest.mark.parametrize("family", [residuals.lu, residuals.eigh])
def test_a_large_batch_multiplies_with_cublaslt(family, n, dtype):
    residuals.check(family, 260, n, dtype)


@pytest.mark.parametrize(("n", "dtype"), [(70, "complex64"), (120, "float64")])
def test_one_vector_is_solved_for_as_its_matrix_streams_past(n, dtype):
    a = positive_definite(seeded(), (131 if support.on_gpu() else 3, n, n), dtype)
    factor, b = np.linalg.cholesky(a), a[..., :1, ::-1].mT
    support.assert_solves(a, np.asarray(scipy_linalg.cho_solve((factor, True), b)), b)
    x = scipy_linalg.solve_triangular(factor, b, trans=2, lower=True)
    support.assert_solves(support.adjoint(factor), np.asarray(x), b)


@pytest.mark.skipif(not support.on_gpu(), reason="the emulator has no cuSOLVER")
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("family", [residuals.cholesky, residuals.lu, residuals.eigh])
def test_one_large_matrix_goes_to_cusolver(family, dtype):
    residuals.check(family, 1, 300, dtype)


@pytest.mark.parametrize("captured", [False, True])
def test_statuses_of_one_large_matrix(captured):
    def statuses(a):
        return linalg.cholesky_ex(a)[1], linalg.solve_ex(a, a[0])[1], jnp.isnan(linalg.eigvalsh(a))

    a = positive_definite(seeded(), (ORDER, ORDER), "float32")
    capturing = {"xla_gpu_enable_command_buffer": "CUSTOM_CALL", "xla_gpu_graph_min_graph_size": 1}
    run = jax.jit(statuses).lower(a).compile(capturing if captured else {})
    singular, infinite = a.copy(), a.copy()
    singular[100], singular[:, 100], infinite[130, 70] = 0, 0, np.inf
    for matrix, status in (a, 0), (singular, 101), (infinite, -1):
        *found, failed = to_numpy(run(matrix))
        assert found == [status, status] and (failed == (status < 0)).all()


def hard_spectra(n, dtype):
    """Each deflates differently: repeated, clustered, graded, of low rank, zero, and diagonal."""
    rng, eps = seeded(n), np.finfo(dtype).eps
    q = np.linalg.qr(rng.standard_normal((n, n)))[0]
    steps = np.arange(n)
    spectra = [steps % 3, 1 + eps * steps, eps ** (2 * steps / n), steps < 2, 0 * steps]
    wilkinson = np.diag(abs(steps - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)
    members = [q * values @ q.T for values in spectra] + [np.diag(steps % 5), wilkinson]
    return np.stack([(a + a.T) / 2 for a in members]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"] if support.on_gpu() else ["float32"])
def test_hard_eigenvalues(dtype):
    residuals.eigh(hard_spectra(400 if support.on_gpu() else ORDER, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_hard_singular_values(dtype):
    n = 400 if support.on_gpu() else 35
    a = np.pad(hard_spectra(n, dtype), [(0, 0), (0, 500), (0, 0)])
    u, s, vh = to_numpy(linalg.svd(a, full_matrices=False))
    residuals.assert_orthonormal(u)
    residuals.assert_orthonormal(vh)
    residuals.assert_equals(wide(u) * s[..., None, :] @ vh, a)
    assert (np.diff(s) <= 0).all() and (s >= 0).all() and not s[4].any()


def test_statuses():
    a = positive_definite(seeded(), (3, ORDER, ORDER), "float32")
    a[1, 100], a[1, :, 100], a[2, 130, 70] = 0, 0, np.inf
    factor, status = to_numpy(linalg.cholesky_ex(a))
    assert status.tolist() == [0, 101, -1] and np.isfinite(factor[0]).all()
    assert (np.isnan(factor[1:]) == np.tri(ORDER, dtype=bool)).all()
    assert linalg.solve_ex(a, a[..., :1])[1].tolist() == [0, 101, -1]
    assert linalg.det(a)[1] == 0


@pytest.mark.parametrize(
    ("function", "shape"), [(linalg.inv, (ORDER, ORDER)), (linalg.svdvals, (900, 19))]
)
def test_waves_do_not_change_a_members_bits(function, shape, monkeypatch):
    a = well_conditioned(seeded(), (5, *shape), "float32")
    at_once = np.asarray(function(a))
    jax.clear_caches()
    whole = routing.cuda_workspace
    monkeypatch.setattr(routing, "cuda_workspace", lambda *call: whole(*call) // 2)
    np.testing.assert_array_equal(function(a[::-1])[::-1], at_once)


@pytest.mark.skipif(not support.on_gpu(), reason="slow, and emulated GPUs are usually the smallest")
@pytest.mark.parametrize("form", [lax_linalg.hessenberg, lax_linalg.schur])
def test_a_saved_workspace_serves_matrices_that_just_fill_shared_memory(form, monkeypatch):
    def portable(*call):
        return routing.cuda.needs(*call, portable=True).workspace_bytes

    monkeypatch.setattr(routing, "cuda_workspace", portable)
    largest = math.isqrt(cuda_needs.local_gpu().shared_bytes // 4)
    for n in range(largest - 4, largest + 2):
        a = well_conditioned(seeded(n), (n, n), "float32")
        similar = np.triu(jax.jit(lambda a: form(a)[0])(a), -1)
        np.testing.assert_allclose(support.norm(similar), support.norm(a), 1e-4)
