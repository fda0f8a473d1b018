"""The fused target's transfers, sums and votes, and what it refuses."""

import dataclasses
import itertools
import math
import os
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from jax.experimental import serialize_executable
from target_support import ISAS, WIDTHS, Plan, call_step, dense_strides, each_isa, run_together

from jaxkernels._src.fusion.cpu import encoding
from jaxkernels._src.fusion.cpu.program import GAVE_UP, VOTES_NO
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.memory import Memory, Place
from support import on_gpu, seeded
from support.process import run_python

each_entry = pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
SLOW = 1e6  # Nanoseconds that make every thread worth waking.


def random_bits(shape, dtype):
    return seeded(shape, dtype).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def copying(x, width=4, isa=ISAS[-1], **options):
    plan = Plan(x.shape[:1], width, isa, **options)
    plan.write(plan.read(x))
    return plan


def test_the_active_instruction_set():
    assert encoding.active_isa() == (os.environ.get("JAXKERNELS_ISA") or ISAS[-1])


@each_isa
@each_entry
def test_lanes_lie_side_by_side_and_repeat_the_last_member(isa, dtype):
    for width in WIDTHS:
        batch, size = 2 * width - width // 4, 7
        x = random_bits((batch, size), dtype)
        plan = Plan((batch,), width, isa)
        plan.read(x)
        plan.result((2, size, width), dtype)
        member_bytes = size * x.itemsize
        (lanes,) = plan.run(f"""{call_step(0)}
          %out.at = getelementptr ptr, ptr %buffers, i64 1
          %out = load ptr, ptr %out.at
          %to = getelementptr [{member_bytes} x i8], ptr %out, i64 %first
          br label %copy
        copy:
          %i = phi i64 [0, %start], [%next, %copy]
          %source = getelementptr i8, ptr %scratch, i64 %i
          %target = getelementptr i8, ptr %to, i64 %i
          %byte = load i8, ptr %source
          store i8 %byte, ptr %target
          %next = add i64 %i, 1
          %more = icmp ult i64 %next, {member_bytes * width}
          br i1 %more, label %copy, label %done
        done:
          ret i32 0""")
        members = np.minimum(np.arange(2 * width), batch - 1).reshape(2, width)
        np.testing.assert_array_equal(lanes, x[members].swapaxes(1, 2))


@each_isa
@each_entry
def test_contiguous_members(isa, dtype):
    plans = [
        copying(random_bits((batch, size), dtype), width, isa)
        for width, size in itertools.product(WIDTHS, (0, 1, 2, 3, 4, 9, 37))
        for batch in (1, 2 * width, 3 * width - 1)
    ]
    for plan, (copy,) in zip(plans, run_together(plans), strict=True):
        np.testing.assert_array_equal(copy, plan.operands[0])


@each_isa
@each_entry
def test_any_order_of_axes_on_either_side(isa, dtype):
    shape, plans, expected = (3, 70, 5, 6), [], []
    x, orders = random_bits(shape, dtype), list(itertools.permutations(range(4)))
    for i, (width, source) in enumerate(itertools.product(WIDTHS, orders)):
        plan, target = Plan(shape[:2], width, isa), orders[(7 * i + i // 24) % 24]
        array = plan.array(dtype, 30)
        buffers = plan.operand(x.transpose(source)), plan.result(x.transpose(target).shape, dtype)
        for direction, buffer, order in zip(
            ("read", "write"), buffers, (source, target), strict=True
        ):
            strides = np.take(dense_strides(np.take(shape, order)), np.argsort(order))
            runs = tuple(zip(shape[2:], strides[2:], strict=True))
            plan.transfer(direction, array, buffer, tuple(strides[:2]), runs)
        plans.append(plan)
        expected.append(x.transpose(target))
    for (actual,), wanted in zip(run_together(plans), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("width", (1, 8, 32))
@pytest.mark.parametrize("lacking", range(3))
def test_a_buffer_may_lack_batch_axes_and_runs(width, lacking):
    batch_shape = (3, 2, 11)
    shape = tuple(1 if axis == lacking else extent for axis, extent in enumerate(batch_shape))
    x = random_bits(shape, "uint32")
    plan = Plan(batch_shape, width)
    array = plan.array(x.dtype, 1)
    strides = tuple(0 if axis == lacking else s for axis, s in enumerate(dense_strides(shape)))
    plan.transfer("read", array, plan.operand(x), strides, ())
    plan.transfer("write", array, plan.result(batch_shape, x.dtype), runs=())
    np.testing.assert_array_equal(*plan.run(), np.broadcast_to(x, batch_shape))


def test_scratch_beyond_the_threads_arena():
    x = random_bits((70, 40_000), "uint64")
    np.testing.assert_array_equal(*copying(x, 64, nanoseconds=SLOW).run(), x)


def summing(x, width, isa=ISAS[-1], **options):
    plan = Plan(x.shape[:1], width, isa, **options)
    array = plan.read(x).array
    plan.transfer("sum", array, plan.result((plan.chunks, array.size), x.dtype))
    return plan


@each_isa
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint32", "uint64"])
def test_sums_have_a_row_for_each_chunk_and_no_spare_lanes(isa, dtype):
    plans = []
    for width, size, chunks in itertools.product(WIDTHS, (1, 3, 16, 39), (1, 3)):
        shape = (7 * width - width // 3, size)
        x = random_bits(shape, dtype if dtype[0] == "u" else "uint8").astype(dtype)
        plans.append(summing(x, width, isa, chunks=chunks))
    for plan, (rows,) in zip(plans, run_together(plans), strict=True):
        starts = np.arange(plan.chunks) * plan.groups // plan.chunks * plan.width
        np.testing.assert_array_equal(rows, np.add.reduceat(plan.operands[0], starts, dtype=dtype))


def test_sums_do_not_depend_on_the_threads():
    x = seeded().standard_normal((50_001, 21)).astype("float32")
    (alone,) = summing(x, 8, chunks=13, nanoseconds=0).run()
    np.testing.assert_allclose(alone.sum(0), x.sum(0, "float64"), atol=2e-2)
    shared = summing(x, 8, chunks=13, nanoseconds=SLOW)
    function = shared.function(shared.attributes())
    with jax.default_device(jax.devices("cpu")[0]):
        for _ in range(20):
            np.testing.assert_array_equal(*function(x), alone)


@pytest.mark.parametrize("votes", [False, True])
def test_subnormals_are_flushed_on_every_thread(votes):
    plan = copying(np.full(3000, 2e-38, "float32"), 1, nanoseconds=SLOW)
    if votes:
        plan.allow_votes()
    halved, *_ = plan.run(f"""{call_step(0)}
      %x = load float, ptr %scratch
      %half = fmul float %x, 0.5
      store float %half, ptr %scratch
      {call_step(1)}
      ret i32 0""")
    assert not halved.view("uint32").any()


def voting(ballots, nanoseconds):
    """Group g returns ballots[g, v] at vote v, and records each outcome."""
    groups, votes = ballots.shape
    plan = Plan((groups,), 1, nanoseconds=nanoseconds)
    given, seen = (plan.array("uint8", votes, in_state=True) for _ in range(2))
    plan.transfer("read", given, plan.operand(ballots.astype("uint8")))
    plan.transfer("write", seen, plan.result(ballots.shape, "uint8"))
    plan.allow_giving_up()
    plan.allow_votes()
    body = f"""
      %reached = load i64, ptr %state
      %fresh = icmp eq i64 %reached, 0
      br i1 %fresh, label %begin, label %resume
    begin:
      {call_step(0)}
      br label %go_on
    resume:
      %slot = add i64 %reached, {plan.places[seen].offset - 1}
      %seen = getelementptr i8, ptr %state, i64 %slot
      %carried = trunc i64 %outcome to i8
      store i8 %carried, ptr %seen
      br label %go_on
    go_on:
      %over = icmp eq i64 %reached, {votes}
      br i1 %over, label %finish, label %vote
    vote:
      %next = add i64 %reached, 1
      store i64 %next, ptr %state
      %index = add i64 %reached, {plan.places[given].offset}
      %ballot.at = getelementptr i8, ptr %state, i64 %index
      %ballot = load i8, ptr %ballot.at
      %exit = zext i8 %ballot to i32
      ret i32 %exit
    finish:
      {call_step(1)}
      ret i32 0"""
    return plan, plan.attributes(body)


@pytest.mark.parametrize("nanoseconds", [0, SLOW])
@pytest.mark.parametrize("groups", [1, 2, 7, 300])
@pytest.mark.parametrize("yeses_a_vote", [0, 0.7, 6])
def test_every_group_sees_the_or_of_each_vote(nanoseconds, groups, yeses_a_vote):
    yes = seeded(groups).random((groups, 700)) < yeses_a_vote / groups
    plan, attributes = voting(VOTES_NO + yes, nanoseconds)
    function = plan.function(attributes)
    with jax.default_device(jax.devices("cpu")[0]):
        for _ in range(10):
            seen, gave_up, _ = function(*plan.operands)
            np.testing.assert_array_equal(seen, np.broadcast_to(yes.any(0), yes.shape))
            assert not gave_up


def test_votes_from_more_callers_than_threads():
    yes = seeded().random((64, 300)) < 0.01
    plan, attributes = voting(VOTES_NO + yes, SLOW)
    function = plan.function(attributes)
    devices = itertools.islice(itertools.cycle(jax.devices("cpu")), 64)
    inputs = [jax.device_put(plan.operands[0], device) for device in devices]
    with ThreadPoolExecutor(16) as callers:
        for seen in callers.map(lambda x: np.asarray(function(x)[0]), inputs):
            np.testing.assert_array_equal(seen, np.broadcast_to(yes.any(0), yes.shape))


def test_sums_with_votes():
    x = random_bits((21, 5), "uint32")
    plan = summing(x, 4, nanoseconds=SLOW)
    plan.allow_votes()
    rows, _ = plan.run(f"""{call_step(0)} {call_step(1)}
      %reached = load i64, ptr %state
      store i64 1, ptr %state
      %fresh = icmp eq i64 %reached, 0
      %exit = select i1 %fresh, i32 {VOTES_NO}, i32 0
      ret i32 %exit""")
    np.testing.assert_array_equal(rows, 2 * np.add.reduceat(x, range(0, 21, 4), dtype=x.dtype))


@pytest.mark.parametrize("nanoseconds", [0, SLOW])
@pytest.mark.parametrize("quitter", [0, 396, 400])
@pytest.mark.parametrize("votes", [False, True])
def test_giving_up(nanoseconds, quitter, votes):
    """With votes, the other groups would go on for ever."""
    plan = Plan((400,), 4, nanoseconds=nanoseconds)
    plan.allow_giving_up()
    if votes:
        plan.allow_votes()
    others = f"{VOTES_NO + 1 if votes and quitter < 400 else 0}"
    gave_up, *_ = plan.run(f"""
      %quits = icmp eq i64 %first, {quitter}
      %exit = select i1 %quits, i32 {GAVE_UP}, i32 {others}
      ret i32 %exit""")
    assert gave_up == (quitter < 400)


@pytest.mark.parametrize("nanoseconds", [0, SLOW])
def test_giving_up_while_others_wait(nanoseconds):
    ballots = np.full((9, 50), VOTES_NO)
    ballots[7, 30] = GAVE_UP
    plan, attributes = voting(ballots, nanoseconds)
    assert plan.call(attributes)[1]


def test_more_programs_than_the_cache_holds():
    x = random_bits((5, 3), "uint32")
    plans = [copying(x, nanoseconds=i) for i in range(1100)]
    for _ in range(2):
        np.testing.assert_array_equal(run_together(plans), np.broadcast_to(x, (1100, 1, 5, 3)))


@pytest.mark.skipif(on_gpu(), reason="the new process would load it for the GPU")
def test_a_saved_executable_runs_in_a_new_process(tmp_path):
    x = np.arange(15, dtype="float32").reshape(5, 3)
    plan = copying(x)
    compiled = plan.function(plan.attributes()).lower(x).compile()
    (tmp_path / "saved").write_bytes(pickle.dumps((serialize_executable.serialize(compiled), x)))
    program = """if True:
        import pickle, sys, jaxkernels
        from jax.experimental.serialize_executable import deserialize_and_load
        saved, x = pickle.load(open(sys.argv[1], "rb"))
        print(deserialize_and_load(*saved)(x)[0].tolist())"""
    assert run_python("-c", program, tmp_path / "saved").stdout.strip() == str(x.tolist())


def refused(message):
    return pytest.raises(Exception, match=f"INVALID_ARGUMENT: jaxkernels_fused: .*{message}")


def sealed(attributes, **changes):
    """With a checksum that matches the changes."""
    attributes = attributes | changes
    return attributes | {"checksum": np.int64(zlib.crc32(attributes["plan"] + attributes["image"]))}


X = np.ones((6, 3), "float32")


@pytest.mark.parametrize("name", ["plan", "image"])
def test_damage_is_refused(name):
    plan = copying(X, nanoseconds=math.pi)  # No other test has loaded it.
    attributes = plan.attributes()
    whole = attributes[name]
    for damaged in (whole[:-8], whole + b"\0", whole[:-1] + bytes([whole[-1] ^ 1])):
        with refused("truncated or altered"):
            plan.call(attributes | {name: damaged})


def test_missing_and_newer_attributes_are_refused():
    plan = copying(X)
    attributes = plan.attributes()
    with refused("version 2, and this release of jaxkernels reads 1"):
        plan.call({"version": np.int64(2)})
    for name in attributes:
        with refused(f"attribute {name}"):
            plan.call({key: value for key, value in attributes.items() if key != name})


def test_a_plan_of_the_wrong_length_is_refused():
    plan = copying(X)
    attributes = plan.attributes()
    for length in range(0, len(attributes["plan"]), 28):
        with refused("ends too soon"):
            plan.call(sealed(attributes, plan=attributes["plan"][:length]))
    with refused("goes on after its last step"):
        plan.call(sealed(attributes, plan=attributes["plan"] + bytes(8)))


def test_an_entry_outside_the_image_is_refused():
    plan = copying(X)
    with refused("entry must be from 0 to 3, got 4"):
        plan.call(encoding.attributes(plan.program(), bytes(4), 4))


def test_another_architecture_is_refused(monkeypatch):
    monkeypatch.setattr(encoding, "architecture", lambda: "riscv64")
    with refused("compiled for riscv64, and this processor is"):
        copying(X).run()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"isa": "avx1024"}, "compiled for avx1024, .* only: scalar"),
        ({"width": 3}, "power of two"),
        ({"width": 128}, "width must be from 1 to 64"),
        ({"batch_shape": (0,)}, "extent of the batch must be from 1"),
        ({"batch_shape": (2**40, 2**40)}, "too large"),
        ({"batch_shape": (2, 3)}, "a stride for each axis"),
        ({"batch_shape": (7,)}, "step 0: a port reaches outside"),
        ({"chunks": 3}, "chunks must be from 1 to 2"),
        ({"nanoseconds": math.nan}, "must be a time"),
        ({"buffer_bytes": (72, 76)}, "buffer 1 has 72 bytes, and the plan expects 76"),
        ({"buffer_bytes": (72, 72, 1)}, "has 3 operands and results, and the call 2"),
        ({"gave_up": 1}, "must be one bool"),
        ({"gave_up": 2}, "gave_up must be from -1 to 1"),
        ({"states": 1}, "state_bytes must be from 64"),
    ],
)
def test_a_bad_layout_is_refused(changes, message):
    with refused(message):
        copying(X).run(**changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chunks": 1}, "each group must be a chunk"),
        ({"buffer_bytes": (72, 72, 191)}, "states buffer is too small"),
        ({"buffer_bytes": (72, 192, 192), "states": 1}, "a transfer uses the states buffer"),
    ],
)
def test_a_bad_layout_for_votes_is_refused(changes, message):
    plan = copying(X)
    plan.allow_votes()
    with refused(message):
        plan.run(**changes)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        (Place(False, 96), "outside the kernel's memory"),
        (Place(False, -16), "offset must be from 0"),
        (Place(False, 4), "not aligned"),
        (Place(True, 0), "offset must be from 64"),
        (Place(True, 64), "outside the kernel's memory"),
    ],
)
def test_a_bad_place_is_refused(place, message):
    plan = copying(X)
    with refused(message):
        plan.run(memory=Memory(dict.fromkeys(plan.places, place), 128, 0))


@pytest.mark.parametrize(
    ("direction", "port", "message"),
    [
        ("read", ir.Port(2, (3,), ((3, 1),)), "number must be from 0 to 1"),
        ("read", ir.Port(0, (3,), ((3, 2),)), "reaches outside"),
        ("read", ir.Port(0, (2**51,), ((3, 1),)), "too large"),
        ("read", ir.Port(0, (-3,), ((3, 1),)), "stride must be from 0"),
        ("read", ir.Port(0, (3,), ((2, 1),)), "differ in size"),
        ("write", ir.Port(0, (3,), ((3, 1),)), "writes to an operand"),
        ("sum", ir.Port(1, (), ()), "a row for each chunk"),
        ("swap", ir.Port(0, (3,), ((3, 1),)), "no kind of step called swap"),
    ],
)
def test_a_bad_transfer_is_refused(direction, port, message):
    plan = copying(X)
    plan.steps[0] = dataclasses.replace(plan.steps[0], direction=direction, port=port)
    with refused(message):
        plan.run()


def test_bad_entries_are_refused():
    with refused("4 or 8 bytes"):
        summing(X.astype("float16"), 4).run()


@pytest.mark.parametrize("code", [GAVE_UP, VOTES_NO, 4])
def test_an_exit_that_the_plan_lacks_is_an_error(code):
    with refused(f"the kernel returned {code}"):
        copying(X).run(f"ret i32 {code}")
