"""What a compiled program needs beside its arguments and results."""

import re
from typing import Any

from benchmarks import machine


def mebibytes(lowered: Any, executable: Any) -> float:
    """XLA's temporary arrays, and the scratch of fused kernels on every thread."""
    scratch = max(map(int, re.findall(r'scratch_bytes = "(\d+)', lowered.as_text())), default=0)
    return (executable.memory_analysis().temp_size_in_bytes + scratch * machine.cores()) / 2**20
