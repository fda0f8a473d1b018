"""Encodes a call of the CUDA target that launches a fused kernel. csrc/cuda/fused reads it."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

TARGET = "jaxkernels_fused_cuda"
VERSION = 1


def attributes(
    code: tuple[bytes, bytes],
    capability: int,
    launch: tuple[int, int, int],
    buffer_bytes: Sequence[int],
    cleared_bytes: Sequence[int],
) -> dict[str, Any]:
    """`code` is a cubin and PTX. `launch` is the blocks, their threads, and the fewest blocks."""
    words = np.array([*launch, *buffer_bytes, *cleared_bytes], "<i8")
    numbers = {
        "version": VERSION,
        "checksum": zlib.crc32(b"".join(code) + words.tobytes()),
        "compute_capability": capability,
        **dict(zip(("blocks", "threads", "fewest_blocks"), launch, strict=True)),
    }
    return {
        **{name: np.int64(number) for name, number in numbers.items()},
        "cubin": code[0],
        "ptx": code[1],
        "buffer_bytes": np.array(buffer_bytes, np.int64),
        "cleared_bytes": np.array(cleared_bytes, np.int64),
    }
