import concurrent.futures
import threading

import jax
import numpy as np
import pytest

from jaxkernels import linalg
from support import assert_solves, normal, on_gpu, seeded, well_conditioned
from support.process import run_python


def problem(batch, n):
    rng = seeded(batch, n)
    return well_conditioned(rng, (batch, n, n), "float32"), normal(rng, (batch, n, 1), "float32")


# Threaded lanes; LAPACK on XLA's threads; LAPACK on its own.
SHAPES = [(3000, 6), (4, 140), (1, 300)]


def test_64_threads_call_at_once():
    problems = [problem(*shape) for shape in SHAPES]
    start = threading.Barrier(64)

    def work(index):
        start.wait()
        return [np.asarray(linalg.solve(*problems[index % 3])) for _ in range(3)][-1]

    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        for index, x in enumerate(pool.map(work, range(64), timeout=300)):
            a, b = problems[index % 3]
            assert_solves(a, x, b)


def test_64_independent_calls_in_one_program():
    """XLA runs these on the same pool that each of them asks for help."""
    problems = [problem(*shape) for shape in SHAPES]
    many = [problems[index % 3] for index in range(64)]
    for (a, b), x in zip(
        many, jax.jit(lambda ps: [linalg.solve(*p) for p in ps])(many), strict=True
    ):
        assert_solves(a, np.asarray(x), b)


@pytest.mark.any_jax
def test_again_with_threaded_openblas():
    if on_gpu():
        pytest.skip("OpenBLAS serves only the Host targets")
    files = (
        "test_concurrency.py",
        "factorizations/test_lu.py",
        "decompositions/test_degenerate_inputs.py",
    )
    chosen = "test_64 or degenerate or (131 and (right_hand or status or huge))"
    command = "-m", "pytest", "-qx", "-p", "no:cacheprovider", *(f"tests/{name}" for name in files)
    assert " passed" in run_python(*command, "-k", chosen, OPENBLAS_NUM_THREADS="2").stdout


@pytest.mark.parametrize("n", [2, 5])
def test_batch_above_65535(n):
    a, b = problem(70_001, n)
    assert_solves(a, np.asarray(linalg.solve(a, b)), b)


def test_threads_cannot_deadlock_on_our_lazy_imports():
    """They could if such a package imported its own modules."""
    script = """
import importlib, pathlib, sys, jaxkernels
for path in sorted(pathlib.Path("jaxkernels").rglob("__init__.py"), key=lambda path: path.parent):
    package, before = ".".join(path.parent.parts), set(sys.modules)
    importlib.import_module(package)
    own = [name for name in set(sys.modules) - before if name.startswith(package + ".")]
    assert not own, own
assert package == "jaxkernels.scipy" and callable(jaxkernels.scipy.linalg.expm)
"""
    run_python("-c", script)


def test_matmul_brings_its_own_derivative():
    """In the suite, other imports would hide its absence."""
    script = """
import jax, jaxkernels
a = jax.numpy.ones((64, 64), "bfloat16")
gradient = jax.grad(lambda b: jaxkernels.matmul(a, b, bias=a[0], activation="relu").sum())(a)
assert (gradient == 64).all()
"""
    run_python("-c", script)
