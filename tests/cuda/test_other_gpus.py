"""What the CUDA library says of calls and of GPUs, and what routing makes of it."""

import ctypes

import jax
import numpy as np
import pytest

from jaxkernels._src import routing
from jaxkernels._src.core import cuda_needs, registry
from jaxkernels._src.core.problem import Problem
from jaxkernels._src.routing import cuda
from support.process import run_python

EMULATOR = registry.LIBRARY_FOLDER / "libjaxkernels_emulated.so"
needs_library = pytest.mark.skipif(not registry.LIBRARIES["cuda"].targets, reason="needs CUDA code")
needs_emulator = pytest.mark.skipif(not EMULATOR.exists(), reason="needs the emulator")
H100, GEFORCE = cuda_needs.Gpu(132, 2, 227 << 10, None), cuda_needs.Gpu(24, 64, 99 << 10, None)
SOLVE_TWICE = """
import sys, warnings
sys.path.insert(0, "tests")
import jax, numpy as np, jaxkernels
from jaxkernels._src.core import registry
path = str(registry.LIBRARY_FOLDER / "libjaxkernels_emulated.so")
targets = {target.name: target for target, _ in registry.read(path)[1]}
registry.LIBRARIES["cuda"] = registry.Library("emulated", targets, path)
warnings.simplefilter("always")
for fn in jaxkernels.linalg.inv, jaxkernels.linalg.det:
    print("@jaxkernels_" in fn.trace(np.eye(3)).lower(lowering_platforms=("cuda",)).as_text())
print("@jaxkernels_" in jaxkernels.export.export(fn, platforms=["cuda"])(np.eye(3)).mlir_module())
"""


def problem(dtype, batch, **sizes):
    return Problem(np.dtype(dtype), (batch,), sizes, {"lower": True, "symmetrize": False})


@needs_library
def test_portable_workspace_allows_for_64_kib():
    def workspace(batch, n):
        call = problem("float32", batch, n=n)
        return cuda.needs("jaxkernels_potrf", call, portable=True).workspace_bytes

    assert workspace(5, 100) == 0
    assert 5 * 128 * 128 * 4 <= workspace(5, 128) < 6 * 128 * 128 * 4
    assert workspace(10**4, 128) == workspace(10**6, 128)


@needs_library
def test_limits_and_symbolic_sizes():
    def obstacle(target, **sizes):
        call = problem("complex64", 3, **sizes)
        return cuda.needs(f"jaxkernels_{target}", call, portable=True).obstacle

    (k,) = jax.export.symbolic_shape("k")
    assert obstacle("gesv", n=128, k=k) is obstacle("geev", n=500, p=0, q=500) is None
    assert obstacle("gesv", n=5000, k=1) is obstacle("geqrf", m=40_000, n=5, k=5) is None
    assert "up to 128x128" in obstacle("expm", n=129)
    assert "too large" in obstacle("gesv", n=50_000, k=1)
    assert "too large" in obstacle("trsqrt", n=40_000)
    assert "static" in obstacle("trsqrt", n=k) and "static" in obstacle("gesv", n=k, k=1)


@needs_library
def test_the_library_says_which_calls_are_blocked():
    def method(target, **sizes):
        call = problem("float32", 3, **sizes)
        return cuda.needs(f"jaxkernels_{target}", call, portable=False).method

    assert method("potrf", n=128) is method("potrs", n=128, k=1) is None
    assert method("potrf", n=129) == method("potrs", n=129, k=9) == "blocked"
    assert method("geqrf", m=2049, n=8, k=8) == "blocked"
    assert method("gees", n=64, p=64) is method("gehrd", n=64, k=63) is None
    assert method("gees", n=300, p=0) == method("gehrd", n=300, k=299) == "blocked"
    assert method("potrs", n=129, k=8) == "by vector"


@needs_library
def test_the_c_api_answers_without_a_gpu():
    class Call(ctypes.Structure):
        _fields_ = [
            ("target", ctypes.c_char_p),
            ("dtype", ctypes.c_char_p),
            ("batch", ctypes.c_int64),
            ("sizes", ctypes.c_int64 * 26),
            ("attributes", ctypes.c_void_p),
            ("portable", ctypes.c_int),
        ]

    class Needs(ctypes.Structure):
        _fields_ = [
            ("bytes", ctypes.c_size_t),
            ("limit", ctypes.c_char_p),
            ("error", ctypes.c_char_p),
            ("method", ctypes.c_char_p),
        ]

    ask = ctypes.CDLL(registry.LIBRARIES["cuda"].path).jaxkernels_get_cuda_needs
    ask.restype = Needs
    call = Call(b"jaxkernels_inv", b"float64", 1, (128,) * 26, None, 1)
    needs = ask(ctypes.byref(call))
    assert (needs.bytes, needs.limit, needs.error) == (128 * 129 * 8, None, None)
    call.dtype = b"int8"
    assert b"must be one of float32" in ask(ctypes.byref(call)).error


@needs_library
@pytest.mark.parametrize(
    ("target", "call", "on_h100", "on_geforce"),
    [
        ("gesdd", problem("float64", 1, m=64, n=64, k=64, p=64, q=64), True, False),
        ("gesdd", problem("float32", 1, m=64, n=64, k=64, p=64, q=64), True, True),
        ("syevd", problem("float32", 16, n=106, p=106), False, True),
    ],
)
def test_routing_heeds_size_and_float64_rate(target, call, on_h100, on_geforce, monkeypatch):
    monkeypatch.setattr(cuda, "_outgrows_shared_memory", lambda *_: False)
    for gpu, ours in (H100, on_h100), (GEFORCE, on_geforce):
        monkeypatch.setattr(cuda_needs, "local_gpu", lambda gpu=gpu: gpu)
        assert (routing.why_stock(f"jaxkernels_{target}", "cuda", call) is None) == ours


@needs_emulator
@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("JAXKERNELS_EMULATED_GPU", "6 1 20 49152 32", "sm_61, and the kernels need sm_75"),
        ("JAXKERNELS_EMULATED_GPU", "12 0 20 101376 64", "sm_120, and the kernels were built"),
        ("JAXKERNELS_CUDA_SHARED_KIB", "64k", "'64k', but must be a whole number of at least 64"),
    ],
)
def test_a_gpu_that_we_cannot_serve_gets_one_warning_and_stock(variable, value, cause):
    result = run_python("-c", SOLVE_TWICE, **{variable: value})
    assert result.stdout.split() == ["False", "False", "True"]
    assert result.stderr.count("leaves the GPU to stock JAX") == 1 and cause in result.stderr


@needs_emulator
def test_machine_code_serves_the_later_gpus_of_its_generation():
    result = run_python("-c", SOLVE_TWICE, JAXKERNELS_EMULATED_GPU="8 9 24 101376 64")
    assert result.stdout.split() == ["True"] * 3 and "stock JAX" not in result.stderr
