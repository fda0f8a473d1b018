"""The generic driver: in place of the tuned kernels, and with every size of team."""

import pytest
import residuals

import support
from support.process import run_python

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("cuda_kernels")]

GENERIC = """
import jax
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_default_matmul_precision", "highest")
import sys
sys.path[:0] = "tests", "tests/cuda"
import residuals
from support import emulator
if {emulating}:
    emulator.install()
for batch, n, dtype in [(70, 1, "float32"), (70, 5, "complex64"), (9, 12, "float64"),
                        (3, 35, "complex128")]:
    for family in residuals.TUNED:
        residuals.check(family, batch, n, dtype)
residuals.check(residuals.lu, 2, 180, "float64")
"""


def test_it_serves_every_tuned_target():
    run_python("-c", GENERIC.format(emulating=support.EMULATING), JAXKERNELS_CUDA_KERNELS="generic")


@pytest.mark.parametrize("family", [residuals.schur, residuals.eig, residuals.expm])
@pytest.mark.parametrize(("n", "dtype"), [(5, "complex64"), (9, "float32"), (12, "float64")])
def test_narrow_teams_of_a_large_batch(family, n, dtype):
    residuals.check(family, 5003 if support.on_gpu() else 131, n, dtype)
