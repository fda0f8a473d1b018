"""Calls of the fused target, with plans and kernels that are written by hand."""

import dataclasses
import functools
import math
import re

import jax
import numpy as np
import pytest

from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cpu import encoding, isas
from jaxkernels._src.fusion.cpu.program import VOTES_YES, Frame, Program, states_bytes
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.memory import Memory, Place

pytest.importorskip("llvmlite")
from jaxkernels._src.fusion.cpu import compiler

ISAS = re.findall(r"scalar|baseline|avx\d+", registry.LIBRARIES["cpu"].state)[1:]
WIDTHS = (1, 2, 4, 8, 16, 32, 64)

each_isa = pytest.mark.parametrize("isa", ISAS)

_PRELUDE = "\n".join(
    f"  %{name}.at = getelementptr i8, ptr %frame, i64 {offset}\n"
    f"  %{name} = load {'i64' if name in ('first', 'outcome') else 'ptr'}, ptr %{name}.at"
    for name, offset in Frame()._asdict().items()
)


@functools.cache
def kernel(body):
    """`body` is LLVM IR, which finds each field of the frame under its name."""
    text = f"define i32 @kernel(ptr %frame) nounwind {{\nstart:\n{_PRELUDE}\n{body}\n}}"
    return compiler.machine_code(text, isas.find("scalar"))


def call_step(number):
    return f"""
      %step{number}.at = getelementptr ptr, ptr %steps, i64 {number}
      %step{number} = load ptr, ptr %step{number}.at
      %run{number} = load ptr, ptr %step{number}
      call void %run{number}(ptr %step{number}, ptr %frame)"""


def dense_strides(shape):
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def real_dtype(dtype):
    return np.zeros((), dtype).real.dtype


class Plan:
    """Collects one call. All operands must be added before the first result."""

    def __init__(self, batch_shape, width, isa=ISAS[-1], *, chunks=None, nanoseconds=1.0):
        self.batch_shape, self.width, self.isa = batch_shape, width, isa
        self.groups = -(-math.prod(batch_shape) // width)
        self.chunks, self.nanoseconds = chunks or self.groups, nanoseconds
        self.operands, self.results, self.steps = [], [], []
        self.places, self.used = {}, {False: 0, True: 64}
        self.gave_up = self.states = None

    def operand(self, x):
        assert not self.results
        self.operands.append(x)
        return len(self.operands) - 1

    def result(self, shape, dtype):
        self.results.append(jax.ShapeDtypeStruct(shape, dtype))
        return len(self.operands) + len(self.results) - 1

    def array(self, dtype, size, *, varying=True, in_state=False):
        array = ir.Array(np.dtype(dtype), size, varying)
        self.places[array] = Place(in_state, self.used[in_state])
        self.used[in_state] += -(-size * array.dtype.itemsize * self.width // 64) * 64
        return array

    def transfer(self, direction, array, buffer, batch_strides=None, runs=None):
        """By default the members lie one after another."""
        if batch_strides is None:
            batch_strides = dense_strides((*self.batch_shape, array.size))[:-1]
        runs = ((array.size, 1),) if runs is None else runs
        self.steps.append(ir.Transfer(direction, array, ir.Port(buffer, batch_strides, runs)))

    def argument(self, dtype, shape, varying=True):
        dtype, real = np.dtype(dtype), real_dtype(dtype)
        size = math.prod(shape) * dtype.itemsize // real.itemsize
        return ir.Argument(self.array(real, size, varying=varying), dtype, tuple(shape))

    def read(self, x):
        argument = self.argument(x.dtype, x.shape[len(self.batch_shape) :])
        self.transfer("read", argument.array, self.operand(x))
        return argument

    def write(self, argument):
        buffer = self.result((*self.batch_shape, *argument.shape), argument.dtype)
        self.transfer("write", argument.array, buffer)

    def allow_giving_up(self):
        self.gave_up = self.result((), bool)

    def allow_votes(self):
        memory = Memory({}, 0, self.used[True])
        self.states = self.result((states_bytes(self.groups, memory),), np.uint8)

    def program(self, **changes):
        sizes = tuple(math.prod(x.shape) * x.dtype.itemsize for x in self.operands + self.results)
        state_bytes = 0 if self.states is None else self.used[True]
        memory = Memory(self.places, self.used[False], state_bytes)
        head = (self.isa, self.width, self.batch_shape, self.chunks, self.nanoseconds, sizes)
        program = Program(*head, self.gave_up, self.states, memory, tuple(self.steps))
        return dataclasses.replace(program, **changes)

    def attributes(self, body=None, **changes):
        """By default the kernel calls the steps in order."""
        body = body or "".join(map(call_step, range(len(self.steps)))) + "\nret i32 0"
        return encoding.attributes(self.program(**changes), *kernel(body))

    def function(self, attributes):
        call = jax.ffi.ffi_call(encoding.TARGET, self.results)
        return jax.jit(lambda *operands: call(*operands, **attributes))

    def call(self, attributes):
        with jax.default_device(jax.devices("cpu")[0]):
            return [np.asarray(x) for x in self.function(attributes)(*self.operands)]

    def run(self, body=None, **changes):
        return self.call(self.attributes(body, **changes))


def run_together(plans):
    """In one program, which compiles far sooner than one for each."""
    calls = [(jax.ffi.ffi_call(encoding.TARGET, plan.results), plan.attributes()) for plan in plans]

    @jax.jit
    def program(operands):
        return [call(*xs, **given) for (call, given), xs in zip(calls, operands, strict=True)]

    with jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.asarray, program([plan.operands for plan in plans]))


def inverses_and_their_sum(a):
    """Of the Hermitian parts' factors. It has each kind of step and a vote, for a saved module."""
    plan = Plan(a.shape[:1], 4, "scalar")
    given = plan.read(a)
    factor, inverse = (plan.argument(a.dtype, given.shape) for _ in range(2))
    status = plan.argument("int32", ())
    flags = {"lower": True, "symmetrize": True}
    plan.steps.append(ir.Routine("jaxkernels_potrf", flags, [given], [factor, status]))
    plan.steps.append(ir.Routine("jaxkernels_inv", {}, [factor], [inverse, status]))
    plan.write(inverse)
    plan.transfer("sum", inverse.array, plan.result((plan.chunks, *given.shape), a.dtype))
    plan.allow_giving_up()
    plan.allow_votes()
    attributes = plan.attributes(f"""
      %reached = load i64, ptr %state
      store i64 1, ptr %state
      %carried = and i64 %reached, %outcome
      %go = trunc i64 %carried to i1
      br i1 %go, label %work, label %vote
    vote:
      ret i32 {VOTES_YES}
    work:
      {"".join(map(call_step, range(len(plan.steps))))}
      ret i32 0""")
    return plan.function(attributes)(a)[:-1]
