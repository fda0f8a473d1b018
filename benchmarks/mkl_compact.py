"""MKL's compact routines (`pip install mkl`), which also put a matrix in each SIMD lane.

They do not pivot, and on AMD processors MKL picks generic kernels. The times include packing and
unpacking, as ours do, and are for one thread.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_ROW_MAJOR, _NO_TRANSPOSE, _LOWER, _NON_UNIT, _LEFT = 101, 111, 122, 131, 141
_SEQUENTIAL = 1


@functools.cache
def _library() -> Any:
    for path in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):
        library = ctypes.CDLL(str(path))
        library.MKL_Set_Threading_Layer(_SEQUENTIAL)
        return library
    return None


def _address(array: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _members(array: np.ndarray) -> np.ndarray:
    return array.ctypes.data + array.strides[0] * np.arange(len(array), dtype=np.int64)


def _compact_like(array: np.ndarray) -> np.ndarray:
    """Room for whole vectors of members, aligned to 64 bytes."""
    room = np.empty((len(array) + 16) * array.strides[0] + 64, np.uint8)
    return room[-room.ctypes.data % 64 :]


def contender(operation: str, *arrays: np.ndarray) -> Callable[[], np.ndarray] | None:
    mkl, a = _library(), arrays[0]
    known = ("cholesky", "lu_factor", "inv", "solve_triangular")
    if mkl is None or operation not in known or a.dtype.kind != "f":
        return None
    letter, one = ("s", ctypes.c_float(1)) if a.dtype == np.float32 else ("d", ctypes.c_double(1))
    count, n, k = arrays[-1].shape
    result, work, info = np.empty_like(arrays[-1]), _compact_like(a), ctypes.byref(ctypes.c_int())
    sources, destination = [_members(x) for x in arrays], _members(result)
    buffers = [_compact_like(x) for x in arrays]
    vector_format = mkl.mkl_get_format_compact()

    def call(name: str, *arguments: Any) -> None:
        passed = (_address(x) if isinstance(x, np.ndarray) else x for x in arguments)
        getattr(mkl, f"mkl_{letter}{name}_compact")(_ROW_MAJOR, *passed, vector_format, count)

    def run() -> np.ndarray:
        for x, source, buffer in zip(arrays, sources, buffers, strict=True):
            call("gepack", n, x.shape[-1], source, x.shape[-1], buffer, x.shape[-1])
        if operation == "cholesky":
            call("potrf", _LOWER, n, buffers[0], n, info)
        elif operation == "solve_triangular":
            call(
                "trsm",
                _LEFT,
                _LOWER,
                _NO_TRANSPOSE,
                _NON_UNIT,
                n,
                k,
                one,
                buffers[0],
                n,
                buffers[1],
                k,
            )
        else:
            call("getrfnp", n, n, buffers[0], n, info)
        if operation == "inv":
            call("getrinp", n, buffers[0], n, work, work.size // a.itemsize, info)
        call("geunpack", n, k, destination, k, buffers[-1], k)
        return result

    return run
