"""Other libraries, timed beside stock JAX where they are installed."""

import importlib
import importlib.util
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from benchmarks import mkl_compact
from benchmarks.operation import Operation

_ENOUGH_SECONDS = 0.002
# JAX takes longer than PyTorch to start a call and to learn of its end. A queue hides that.
QUEUED = 8


class Contender(NamedTuple):
    run: Callable[[], Any]
    count: int  # Of the members that it is given.
    run_queued: Callable[[], Any] | None = None  # Makes QUEUED calls, and waits once.


def _torch_contender(torch: Any, apply: Callable[..., Any], operands: Sequence[Array]) -> Contender:
    """PyTorch loops over some batches, so its share grows only until dispatch no longer matters."""
    tensors = [torch.from_dlpack(x) for x in operands]
    total = len(tensors[0])
    count = min(8, total)

    def run(calls: int = 1) -> None:
        for _ in range(calls):
            apply(torch, *(tensor[:count] for tensor in tensors))
        torch.cuda.synchronize()

    while count < total:
        run()
        start = time.perf_counter()
        run()
        if time.perf_counter() - start > _ENOUGH_SECONDS:
            break
        count = min(8 * count, total)
    return Contender(run, count, lambda: run(QUEUED))


def contenders(
    operation: Operation, operands: Sequence[Array], count: int, gpu: bool
) -> dict[str, Contender]:
    found: dict[str, Contender] = {}
    if not gpu:
        arrays = [np.asarray(x) for x in operands]
        if with_numpy := operation.numpy:
            found["numpy"] = Contender(lambda: with_numpy(np, *arrays), count)
        if with_mkl := mkl_compact.contender(operation.name, *arrays):
            found["mkl"] = Contender(with_mkl, count)
    elif operation.torch and importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available():
            found["torch"] = _torch_contender(torch, operation.torch, operands)
    return found
