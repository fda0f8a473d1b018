"""The examples, run as a user would run them."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

import jaxkernels
from jaxkernels._src.core import registry
from support import on_gpu
from support.process import ROOT, run_python


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
@pytest.mark.any_jax
def test_custom_kernel_outside_the_checkout(tmp_path):
    folder = shutil.copytree(ROOT / "examples/custom_kernel", tmp_path / "copy")
    path = os.pathsep.join([os.environ["PATH"], sysconfig.get_path("scripts")])
    result = subprocess.run(
        [sys.executable, "main.py"],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(f"{step}: agrees" in result.stdout for step in ("jit", "vmap", "grad"))
    with_cuda = on_gpu() and bool(shutil.which("nvcc"))
    assert ("shifted_solve for CUDA" in result.stdout) == with_cuda
    has_plugin = with_cuda or importlib.util.find_spec("xla_plugins")
    if not (has_plugin and (registry.LIBRARY_FOLDER / "jaxkernels-run").exists()):
        pytest.skip("all but the runner's part passed; that needs jaxkernels-run and a plugin")
    assert "jaxkernels-run: agrees" in result.stdout


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_triton_softmax():
    output = run_python("examples/triton_softmax.py").stdout
    assert "agree with jax.nn.softmax" in output and "carries its cubins" in output


def test_missing_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match=r"needs Triton: pip install triton"):
        jaxkernels.triton.kernel("module {}", "()->()", grid=1)
    assert jaxkernels.linalg.det(2 * np.eye(2)) == 4


def test_the_triton_module_imports_without_triton():
    run_python("-c", "import sys; sys.modules['triton'] = None; import jaxkernels.triton")
