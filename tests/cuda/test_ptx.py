"""The library's PTX avoids the pattern that NVIDIA's assembler gets wrong."""

import subprocess

import pytest

from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cuda.ptx import has_negation_in_a_chain, without_negations


def test_the_pattern_is_recognised():
    inner, outer = "neg.s32 %r3, %r1; max.s32 %r5, %r2, %r3;", "max.s32 %r6, %r5, %r4;"
    assert has_negation_in_a_chain(inner + outer)
    assert not has_negation_in_a_chain(inner + outer.replace("max", "min"))
    assert not has_negation_in_a_chain(without_negations(inner + outer))


@pytest.mark.any_jax
def test_no_kernel_has_it():
    library = registry.LIBRARIES["cuda"]
    if not library.targets:
        pytest.skip("needs CUDA code")
    cuobjdump = pytest.importorskip("triton").knobs.nvidia.cuobjdump.path
    ptx = subprocess.run([cuobjdump, "-ptx", library.path], capture_output=True, text=True).stdout
    kernels = ptx.split(".entry ")[1:]
    if not kernels:
        pytest.skip("the library was built without PTX")
    assert not [kernel.split("(")[0] for kernel in kernels if has_negation_in_a_chain(kernel)]
