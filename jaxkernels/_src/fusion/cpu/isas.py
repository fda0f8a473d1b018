"""The instruction sets that code is generated for. They match the library's."""

from typing import NamedTuple

from jaxkernels._src.fusion.cpu import encoding
from jaxkernels._src.fusion.lanes.ir import Machine


class Isa(NamedTuple):
    name: str
    triple: str
    cpu: str  # A generic one, so that the code runs wherever the library's own does.
    features: str
    machine: Machine
    has_gathers: bool = False  # And scatters, that are worth using on every such processor.


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_AVX2 = "+avx2,+fma"
_AVX512 = f"{_AVX2},+avx512f,+avx512dq,+avx512vl,+avx512bw"
_ISAS = {
    "x86_64": [
        Isa("scalar", _X86, "x86-64", "", Machine(0, 16, False, False)),
        Isa("baseline", _X86, "x86-64", "", Machine(16, 16, False, False)),
        Isa("avx2", _X86, "x86-64", _AVX2, Machine(32, 16, True, True)),
        Isa("avx512", _X86, "x86-64", _AVX512, Machine(64, 32, True, True), has_gathers=True),
    ],
    "aarch64": [
        Isa("scalar", _ARM, "generic", "+neon,+reserve-x18", Machine(0, 32, True, True)),
        Isa("baseline", _ARM, "generic", "+neon,+reserve-x18", Machine(16, 32, True, True)),
    ],
}


def every() -> list[Isa]:
    """Those of this architecture, best last."""
    return _ISAS.get(encoding.architecture(), [])


def find(name: str) -> Isa | None:
    """None on a processor for which no code is generated."""
    return next((isa for isa in every() if isa.name == name), None)
