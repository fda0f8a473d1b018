"""Other libraries, timed beside stock JAX where they are installed."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import Array

from benchmarks import mkl_compact
from benchmarks.operation import Operation


def contenders(
    operation: Operation, operands: Sequence[Array], gpu: bool
) -> dict[str, Callable[[], Any]]:
    found: dict[str, Callable[[], Any]] = {}
    if not gpu:
        arrays = [np.asarray(x) for x in operands]
        if with_numpy := operation.numpy:
            found["numpy"] = lambda: with_numpy(np, *arrays)
        if with_mkl := mkl_compact.contender(operation.name, *arrays):
            found["mkl"] = with_mkl
    elif (with_torch := operation.torch) and importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available():
            tensors = [torch.from_dlpack(x) for x in operands]
            found["torch"] = lambda: (with_torch(torch, *tensors), torch.cuda.synchronize())
    return found
