"""The library's PTX avoids a pattern that NVIDIA's assembler gets wrong.

From Hopper on, ptxas 12.9 to 13.3 merges max(max(a, -b), c) of 32-bit integers into one instruction
and drops the minus sign. Likewise for min. The compiler makes such chains of loop bounds.
"""

import re
import subprocess

import pytest

from jaxkernels._src.core import registry

NEGATION = re.compile(r"neg\.s32\s+(%\w+),")
EXTREMUM = re.compile(r"(m(?:in|ax)\.[su]32)\s+(%\w+), (\S+), (\S+);")


def has_negation_in_a_chain(function):
    negated, steps = set(NEGATION.findall(function)), EXTREMUM.findall(function)
    results = {(kind, result) for kind, result, *_ in steps}
    operands = {(kind, operand) for kind, _, *pair in steps for operand in pair}
    return any(
        negated & set(pair) and ((kind, result) in operands or {(kind, x) for x in pair} & results)
        for kind, result, *pair in steps
    )


def test_the_pattern_is_recognised():
    inner, outer = "neg.s32 %r3, %r1; max.s32 %r5, %r2, %r3;", "max.s32 %r6, %r5, %r4;"
    assert has_negation_in_a_chain(inner + outer)
    assert not has_negation_in_a_chain(inner + outer.replace("max", "min"))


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
