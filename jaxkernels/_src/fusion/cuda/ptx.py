"""A pattern that NVIDIA's assembler gets wrong.

From Hopper on, ptxas 12.9 to 13.3 merges max(max(a, -b), c) of 32-bit integers into one instruction
and drops the minus sign. Likewise for min. The compiler also makes such chains of loop bounds.
"""

import re

_NEGATION = re.compile(r"neg\.s32\s+(%\w+), (\S+);")
_EXTREMUM = re.compile(r"(m(?:in|ax)\.[su]32)\s+(%\w+), (\S+), (\S+);")


def has_negation_in_a_chain(code: str) -> bool:
    negated, steps = {result for result, _ in _NEGATION.findall(code)}, _EXTREMUM.findall(code)
    results = {(kind, result) for kind, result, *_ in steps}
    operands = {(kind, operand) for kind, _, *pair in steps for operand in pair}
    return any(
        negated & set(pair) and ((kind, result) in operands or {(kind, x) for x in pair} & results)
        for kind, result, *pair in steps
    )


def without_negations(code: str) -> str:
    """Writes -b as ~b + 1, which the assembler does not merge."""
    return _NEGATION.sub(r"not.b32 \1, \2; add.s32 \1, \1, 1;", code)
