"""Compiles the unfused copy of a region only if its kernel ever gives up.

Left in the module, the copy would cost stock JAX's compile time and memory in every program that
can raise an error. So a Python callback takes its place. The copy holds a callback itself, so the
program could not be serialised before either. It runs on the CPU even for a GPU's program, whose
stream is waiting for the callback. If it cannot, it stays in the module.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import backend
from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib import xla_client
from jaxlib.mlir.dialects import func, stablehlo

from jaxkernels._src.fusion import calls
from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph import writing

Callback = Callable[..., Any]
_CALLBACK_TARGETS = {"cpu": "xla_ffi_python_cpu_callback", "cuda": "xla_ffi_python_gpu_callback"}


@functools.cache
def _client() -> Any:
    """One with threads of its own, since all of JAX's could be waiting in such callbacks."""
    return xla_client.make_cpu_client(num_devices=1)


class _Unfused:
    def __init__(self, bytecode: bytes, callbacks: Sequence[Callback]) -> None:
        self._bytecode, self._callbacks = bytecode, list(callbacks)

    @functools.cached_property
    def _executable(self) -> Any:
        client, options = _client(), backend.get_compile_options(1, 1)
        devices = xla_client.DeviceList((client.local_devices()[0],))
        with mlir.make_ir_context():
            module = ir.Module.parse(self._bytecode)
        return client.compile_and_load(module, devices, options, host_callbacks=self._callbacks)

    def __call__(self, *operands: np.ndarray) -> tuple[np.ndarray, ...]:
        with jax.enable_x64(True):  # This may be another thread than the caller's.
            arrays = jax.device_put(operands, self._executable.local_devices()[0])
        return tuple(map(np.asarray, self._executable.execute(list(arrays))))


def _within(op: Any) -> list[Any]:
    """Itself, and every operation inside it."""
    found: list[Any] = []

    def visit(inner: Any) -> Any:
        found.append(inner)
        return ir.WalkResult.ADVANCE

    op.walk(visit)
    return found


def _target(op: Any) -> str | None:
    return op.attributes["call_target_name"].value if op.name == "stablehlo.custom_call" else None


def _runs_on_the_cpu(op: Any) -> bool:
    """For an operation that was lowered for a GPU. XLA's CPU compiler aborts on a `chlo.scan`."""
    if signature := operations.signature(_target(op) or ""):
        return len(op.results) == len(signature.results)  # It has no workspace.
    known = _target(op) in (None, operations.UNDEFINED, _CALLBACK_TARGETS["cuda"])
    return known and op.name not in ("chlo.scan", "func.call")


def _outside_values(block: Any) -> list[Any]:
    ops = [inner for op in block.operations for inner in _within(op.operation)]
    inside = {result for op in ops for result in op.results}
    inside.update(x for op in ops for region in op.regions for x in region.blocks[0].arguments)
    return list(dict.fromkeys(x for op in ops for x in op.operands if x not in inside))


def _as_module(module: Any, case: Any, inputs: list[Any]) -> bytes:
    """One whose `main` is the second branch, as a function of `inputs`."""
    result = ir.Module.create()
    with ir.InsertionPoint(result.body):
        for op in module.body.operations:
            if op.attributes["sym_name"].value != "main":  # Functions and meshes.
                op.clone()
        main = func.FuncOp("main", ([x.type for x in inputs], [x.type for x in case.results]))
    body = main.add_entry_block()
    with ir.InsertionPoint(body):
        copy = case.clone().operation
        *ops, terminator = copy.regions[1].blocks[0].operations
        func.ReturnOp(list(terminator.operands))
    for op in ops:
        op.move_before(copy)
    copy.erase()
    arguments = dict(zip(inputs, body.arguments, strict=True))
    for op in _within(result.operation):
        if _target(op) == _CALLBACK_TARGETS["cuda"]:
            op.attributes["call_target_name"] = ir.StringAttr.get(_CALLBACK_TARGETS["cpu"])
        for index, operand in enumerate(op.operands):
            if operand in arguments:
                op.operands[index] = arguments[operand]
    result.operation.verify()
    return mlir.module_to_bytecode(result)


def _replace_branch(case: Any, inputs: list[Any], target: str, index: int, acts: bool) -> None:
    types = [result.type for result in case.results]
    new = stablehlo.CaseOp(types, case.operands[0], num_branches=2, ip=ir.InsertionPoint(case))
    with ir.InsertionPoint(new.regions[0].blocks.append()):
        stablehlo.ReturnOp(list(case.regions[0].blocks[0].operations[0].operands))
    with ir.InsertionPoint(new.regions[1].blocks.append()):
        config = {"index": np.uint64(index)}
        callback = calls.custom_call(target, config, inputs, types)
        callback.attributes["has_side_effect"] = ir.BoolAttr.get(acts)
        stablehlo.ReturnOp(list(callback.results))
    for before, after in zip(case.results, new.results, strict=True):
        before.replace_all_uses_with(after)
    case.erase()


def _acts(op: Any) -> bool:
    return "has_side_effect" in op.attributes and op.attributes["has_side_effect"].value


def defer(module: Any, platform: str, callbacks: list[Callback]) -> None:
    """Adds to `callbacks`, which the module calls by number. It stays valid if this raises."""
    if not callbacks or module.operation.attributes["mhlo.num_partitions"].value > 1:
        return
    with module.context:
        for case in list(filter(writing.is_fallback, _within(module.operation))):
            if platform != "cpu" and not all(map(_runs_on_the_cpu, _within(case))):
                continue
            with case.location:
                inputs = _outside_values(case.regions[1].blocks[0])
                callbacks.append(_Unfused(_as_module(module, case, inputs), callbacks))
                acts = any(map(_acts, _within(case)))
                _replace_branch(case, inputs, _CALLBACK_TARGETS[platform], len(callbacks) - 1, acts)
