"""Runs the kernel tests again on each other instruction set that this processor has."""

import re

import pytest

from jaxkernels._src.core import registry
from support import on_gpu
from support.process import run_python

ACTIVE, *USABLE = re.findall(r"scalar|baseline|avx\d+", registry.LIBRARIES["cpu"].state)

pytestmark = pytest.mark.any_jax


@pytest.mark.parametrize("isa", [isa for isa in USABLE if isa != ACTIVE])
def test_kernels_on(isa):
    if on_gpu():
        pytest.skip("set JAX_PLATFORMS=cpu to test the Host kernels on this machine")
    result = run_python(
        "-m", "pytest", "-qx", "-m", "kernel", "-p", "no:cacheprovider", JAXKERNELS_ISA=isa
    )
    assert " passed" in result.stdout
