"""What the CUDA library asks of the driver, against stand-ins that lack one function."""

import os
import re
import shutil
import subprocess

import pytest

from support.process import ROOT

DRIVER = ROOT / "csrc/cuda/cubin/driver.cc"
MAIN = """
int main() try {
  __builtin_puts(jaxkernels::cubin::Cu().FuncGetParamInfo ? "checks" : "trusts");
} catch (const std::exception& error) {
  __builtin_puts(error.what());
}
"""


@pytest.mark.any_jax
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the toolkit's cuda.h")
def test_a_driver_before_12_4_will_do(tmp_path):
    def compile_to(name, text, *flags):
        (tmp_path / "source.cc").write_text(text)
        command = ["nvcc", "-cudart=none", "-o", name, "source.cc", *flags]
        subprocess.run(command, cwd=tmp_path, check=True)

    compile_to("main", DRIVER.read_text() + MAIN, "-std=c++20", "-I", ROOT / "csrc", "-ldl")

    def without(missing):
        names = set(re.findall(r'"(cu[A-Z]\w+)"', DRIVER.read_text())) - {missing}
        stand_ins = "".join(f'extern "C" void {name}() {{}}\n' for name in names)
        compile_to("libcuda.so.1", stand_ins, "-shared", "-Xcompiler=-fPIC")
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.check_output(tmp_path / "main", env=environment, text=True).strip()

    assert without(None) == "checks"
    assert without("cuFuncGetParamInfo") == "trusts"
    assert without("cuCtxGetId") == "needs a driver for CUDA 12 or later, with cuCtxGetId"
