"""Runs the kernel tests again on each other instruction set that this processor has."""

import re

import pytest

from jaxkernels._src.core import registry
from support import on_gpu
from support.process import run_python

ACTIVE, *USABLE = re.findall(r"scalar|baseline|avx\d+", registry.LIBRARIES["cpu"].state)

pytestmark = pytest.mark.any_jax

# Their main tests call each member alone too (`both_ways`), which reaches the scalar kernels.
_ALREADY_SCALAR = ("decompositions", "factorizations", "matrix_functions", "schur")


@pytest.mark.parametrize("isa", [isa for isa in USABLE if isa != ACTIVE])
def test_kernels_on(isa):
    if on_gpu():
        pytest.skip("set JAX_PLATFORMS=cpu to test the Host kernels on this machine")
    options = ["-qx", "-m", "kernel", "-p", "no:cacheprovider"]
    if isa == "scalar":
        options += [f"--ignore=tests/{folder}" for folder in _ALREADY_SCALAR]
    result = run_python("-m", "pytest", *options, JAXKERNELS_ISA=isa)
    assert " passed" in result.stdout
