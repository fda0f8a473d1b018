"""The Host targets check what LAPACK reports, and keep to its limits and its thread count."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxkernels import lax, linalg
from jaxkernels._src.core import registry
from support import EMULATING, assert_solves, normal, on_gpu, seeded, well_conditioned
from support.process import run_python

pytestmark = [
    pytest.mark.skipif(on_gpu() or EMULATING, reason="LAPACK serves only the Host targets"),
    pytest.mark.any_jax,
]

A = normal(seeded(), (90, 90), "float64")  # Alone, a matrix of this order goes to LAPACK.


def meet_failures():
    """Runs in a process whose LAPACK has been replaced."""
    jax.config.update("jax_enable_x64", True)
    os.environ["FAILING_INFO"] = "1"
    for results, status in linalg.eigh_ex(A), linalg.svd_ex(A):
        assert status == -2 and all(np.isnan(x).all() for x in results)
    assert np.isnan(linalg.eigvalsh(A)).all()
    (w, v), status = linalg.eig_ex(A)  # Our own iteration takes over.
    assert status == 0 and np.allclose(A @ v, v * w)

    os.environ["FAILING_INFO"] = "-3"
    for routine, function in {
        "stedc": linalg.eigh,
        "sterf": linalg.eigvalsh,
        "getrf": lambda a: linalg.det(a + 0j),  # Real ones of this order have kernels of ours.
        "potrf": lambda a: linalg.cholesky(a + 0j),
        "geqrf": linalg.qr,
        "gesdd": linalg.svd,
        "gehrd": lax.linalg.hessenberg,
        "gees": lax.linalg.schur,
        "geevx": linalg.eig,
    }.items():
        with pytest.raises(Exception, match=f"LAPACK's {routine} refused its argument 3"):
            jax.block_until_ready(function(A))


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="uses LD_PRELOAD")
def test_failures_become_status_minus_2_or_errors(tmp_path):
    here, library = Path(__file__).parent, tmp_path / "failing.so"
    subprocess.run(["cc", "-shared", "-fPIC", here / "failing_lapack.c", "-o", library], check=True)
    code = f"import sys; sys.path += {[str(here), str(here.parent)]}; import test_lapack_calls as t"
    run_python("-c", f"{code}; t.meet_failures()", LD_PRELOAD=str(library))


def test_qr_wider_than_lapacks_workspace_size(request):
    if not request.config.getoption("--large"):
        pytest.skip("needs --large")
    a = np.tile(normal(seeded(), (2, 7), "float32"), 10_000_000)
    q, r = map(np.asarray, linalg.qr(a))
    assert r[1, 0] == 0
    np.testing.assert_allclose(q.T @ q, np.eye(2), atol=1e-6)
    np.testing.assert_allclose(q @ r[:, ::999_983], a[:, ::999_983], atol=1e-5)


def test_a_thread_count_set_from_outside_is_kept():
    """threadpoolctl makes these two calls, and later puts back the count that it read."""
    (path,) = registry.LIBRARY_FOLDER.glob("libscipy_openblas*")
    blas = ctypes.CDLL(str(path))
    get, put = blas.scipy_openblas_get_num_threads, blas.scipy_openblas_set_num_threads
    rng, before = seeded(), get()
    a, b = well_conditioned(rng, (3, 60, 60), "float64"), normal(rng, (3, 60, 1), "float64")
    try:
        for count in 1, 3, 2:
            put(count)
            assert_solves(a, np.asarray(linalg.solve(a, b)), b)
            assert get() == count
    finally:
        put(before)
