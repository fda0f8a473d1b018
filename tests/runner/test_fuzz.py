"""The runner's parsers on damaged input, under sanitizers."""

import os

import numpy as np
import pytest
from runner_support import HERE, INCLUDE, call, needs_runner, succeed, tool, write

from support.process import ROOT

ROUNDS = int(os.environ.get("JAXKERNELS_FUZZ_ROUNDS", 4000))
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]

pytestmark = pytest.mark.any_jax


def field(number, *parts):
    """Of a protocol buffer, holding less than 128 bytes."""
    value = b"".join(parts)
    return bytes([number << 3 | 2, len(value)]) + value


def valid_inputs(folder):
    arrays = [
        np.asfortranarray(np.arange(24).reshape(2, 3, 4), ">c8"),
        np.zeros((2, 0, 3), "f8"),
        np.array(True),
        np.arange(3, dtype=">i2"),
    ]
    for i, array in enumerate(arrays):
        with (folder / f"{i}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (1 + i % 3, 0))
        yield folder / f"{i}.npy"
    matrix = b"\x10\x0b" + field(3, b"\2\3") + field(5, field(1, b"\1\0")) + field(6, b"\0\0")
    pair = b"\x10\x0d" + field(4, matrix) + field(4, b"\x10\x01")
    program = field(4, field(1, matrix), field(2, pair))
    yield write(folder / "signature.hlo", field(1, field(1, b"name"), program, b"\x28\x81\x01"))
    yield write(folder / "bytecode.module", b"ML\xefR\x0dStableHLO_v1.13.3\0\1")
    yield write(folder / "text.module", "func.func @main() { return }")
    yield write(folder / "command.line", "m a --out=d --repeat 12 --platform cpu --library l -- b")


@needs_runner
def test_parsers(tmp_path):
    compiler, program = tool("c++"), tmp_path / "fuzz"
    empty = write(tmp_path / "empty.cc", "int main() {}")
    if call(compiler, *SANITIZE, empty, "-o", program).returncode or call(program).returncode:
        pytest.skip("the sanitizers do not work here")
    includes = [f"-I{ROOT / 'csrc'}", f"-I{INCLUDE}"]
    succeed(compiler, "-std=c++20", *SANITIZE, *includes, HERE / "fuzz.cc", "-o", program)
    inputs = list(valid_inputs(tmp_path))
    # No input is near a megabyte, so a larger allocation has trusted a header.
    limit = {"ASAN_OPTIONS": "max_allocation_size_mb=1"}
    accepted = list(map(int, succeed(program, ROUNDS, *inputs, env=os.environ | limit).split()))
    assert len(accepted) == len(inputs)
    assert all(0 < count < ROUNDS for count in accepted), accepted
