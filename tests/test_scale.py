"""Several processes, long runs and huge buffers."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxkernels
from jaxkernels import linalg
from support import assert_trees_close, normal, on_gpu, positive_definite, seeded
from support.process import run_python


def test_two_processes_share_a_batch_without_collectives():
    output = run_python("examples/two_processes.py", timeout=300).stdout
    for process in range(2):
        assert f"process {process}: 4096 of 8192 systems, 0 collectives" in output


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def leak_per_call(batch, n, calls=100_000):
    """How much the process grows for each call of a kernel, once it is warm."""
    a = positive_definite(seeded(n), (batch, n, n), "float32")
    kernels = [linalg.cholesky, linalg.inv, lambda a: linalg.qr(a).R, linalg.eigvalsh]

    @jax.jit
    def run(a, steps):
        def step(_, a):
            return a + 0 * sum(kernel(a).ravel()[0] for kernel in kernels)

        return jax.lax.fori_loop(0, steps, step, a)

    steps = calls // len(kernels)
    run(a, steps // 10).block_until_ready()
    before = resident_bytes()
    assert np.array_equal(run(a, steps), a)
    return (resident_bytes() - before) / calls


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.any_jax
def test_memory_stays_flat_over_100_000_calls():
    # On Host: one matrix, lanes, lanes on several threads, and LAPACK.
    cases = [(16, 6)] if on_gpu() else [(1, 4), (16, 6), (1024, 4), (1, 41)]
    code = f"from test_scale import *; print(*(leak_per_call(*case) for case in {cases}))"
    growth = run_python("-c", f"import sys; sys.path.append('tests'); {code}").stdout.split()
    # The least that malloc hands out is 32 bytes.
    assert len(growth) == len(cases) and max(map(float, growth)) < 16, growth


HUGE = {
    "cholesky": (4, linalg.cholesky),
    "solve": (8, lambda a: linalg.solve(a, a[..., :1] + 1)),
    "inv": (24, linalg.inv),
    "solve_triangular": (5, lambda a: jaxkernels.scipy.linalg.solve_triangular(a, a)),
    "qr": (6, lambda a: linalg.qr(a).Q),
    "eigh": (3, lambda a: linalg.eigh(a).eigenvectors),
    "svdvals": (2, linalg.svdvals),
    "schur": (2, lambda a: jaxkernels.lax.linalg.schur(a, compute_schur_vectors=False)[0]),
    "expm": (3, jaxkernels.scipy.linalg.expm),
    "lu": (130, lambda a: jaxkernels.scipy.linalg.lu_factor(a)[0]),
}


@pytest.mark.parametrize("name", HUGE)
def test_buffers_above_two_gibibytes(name, request):
    """The batch repeats with a period of 7, so a wrapped offset reads the wrong member."""
    if not request.config.getoption("--large"):
        pytest.skip("needs --large")
    n, fn = HUGE[name]
    rng = seeded(name)
    period = (
        positive_definite(rng, (7, n, n), "float32") + normal(rng, (7, n, n), "float32") / 9 / n
    )
    repeats = int(1.02 * 2**31) // period.nbytes
    result = jax.jit(fn)(jnp.tile(period, (repeats, 1, 1)))
    periods = result.reshape(repeats, 7, *result.shape[1:])
    assert jax.jit(lambda x: (x == x[:1]).all())(periods)
    assert_trees_close(np.abs(periods[-1]), np.abs(fn(period)), 1e-4)
