"""Triton kernels and their launcher, on a GPU."""

import concurrent.futures
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import triton_samples as samples
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from triton_samples import SCALE_TTIR, launches, make

import jaxkernels
from jaxkernels._src.core import registry
from support import assert_trees_close, normal, on_gpu, seeded

pytestmark = pytest.mark.skipif(not on_gpu(), reason="needs a GPU")


def floats(*shape, dtype=np.float32):
    return normal(seeded(shape), shape, dtype)


def product_of(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


def capability():
    return int(jax.devices()[0].compute_capability.replace(".", ""))


@pytest.mark.parametrize(
    "shape", [(5, 1024), (3, 2, 7, 781), (70_001, 1, 3), (4, 1), (0, 2, 8), (2, 0, 8)]
)
def test_softmax(shape):
    x = floats(*shape)
    assert_trees_close(samples.softmax()(x), scipy.special.softmax(x, -1), 1e-5)


@pytest.mark.parametrize(("m", "k", "n"), [(256, 512, 384), (131, 77, 45)])
def test_product_alone_and_mapped(m, k, n):
    a, b = floats(3, m, k, dtype=np.float16), floats(2, k, n, dtype=np.float16)
    product = samples.product(num_warps=8, num_stages=4)
    assert_trees_close(product(a[0], b[0]), product_of(a[0], b[0]), 1e-3)
    assert_trees_close(jax.vmap(product, (0, None))(a, b[0]), product_of(a, b[0]), 1e-3)
    assert_trees_close(product(a[:, None], b), product_of(a[:, None], b), 1e-3)


def test_scalars():
    values = {"small": -3, "large": 2**40, "real": 1.5, "flag": False, "byte": 200, "half": 0.25}
    actual = make(samples.scalars, "()->(6)", grid=1)(np.float32(1), **values)
    assert actual.tolist() == [-2, 2**40, 1.5, 2, 200, 0.25]


def test_a_reduction_into_an_aliased_result():
    x, start = floats(5, 1001), jnp.full(5, 2, np.float32)
    for initial in start, start[0]:
        assert_trees_close(samples.reduction()(x, initial), (x.sum(-1) + 2, x > 0), 1e-5)
    assert start.tolist() == [2] * 5


def test_each_member_sees_its_own_grid():
    fn = make(samples.positions, "(),(r,q,p)->(r,q,p)", grid=(2, 3, 5), aliases={1: 0})
    x = np.arange(14_000, dtype=np.int32) * 10_000  # More than one launch holds.
    k, j, i = np.indices((5, 3, 2))
    expected = x[:, None, None, None] + i + 10 * j + 100 * k + 5000
    np.testing.assert_array_equal(fn(x, np.zeros((5, 3, 2), np.int32)), expected)


def test_tensor_descriptors_get_scratch_memory():
    fn = make(samples.double_by_descriptor, "(m,n)->(m,n)", grid=lambda meta: meta["m"] // 16)
    for x in floats(64, 32), floats(5, 64, 32):
        np.testing.assert_array_equal(fn(x), 2 * x)


def test_each_form_of_ir(tmp_path):
    x = floats(3, 50)
    ttgir = samples.scale_ttgir(tmp_path, capability())
    np.testing.assert_array_equal(make(SCALE_TTIR, "(n)->(n)", grid=1)(x, factor=2), 2 * x)
    np.testing.assert_array_equal(make(ttgir, "(n)->(n)", grid=1)(x, arg2=2, arg3=50), 2 * x)
    np.testing.assert_array_equal(make(samples.copy_module(), "()->()", grid=1)(x), x)


def test_a_batch_sharded_over_the_gpus():
    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (AxisType.Explicit,))
    x = floats(2 * mesh.size, 3, 40)
    with jax.set_mesh(mesh):
        actual = samples.softmax()(jax.device_put(x, NamedSharding(mesh, PartitionSpec("batch"))))
    assert actual.sharding.spec[0] == "batch"
    assert_trees_close(actual, scipy.special.softmax(x, -1), 1e-5)


def test_exported_modules_run_in_the_runner(tmp_path):
    runner = registry.LIBRARY_FOLDER / "jaxkernels-run"
    if not runner.exists():
        pytest.skip("jaxkernels-run was not built")
    arrays = floats(6, 4, 300), floats(200, 128, dtype=np.float16), floats(128, 256, dtype="f2")
    specs = jax.export.symbolic_args_specs(arrays, ("batch, ...", None, None))
    program = jax.jit(lambda x, a, b: (samples.softmax()(x), samples.product()(a, b)))
    jaxkernels.export.save(jaxkernels.export.export(program)(*specs), tmp_path / "module", *arrays)
    inputs = [tmp_path / f"input{i}.npy" for i in range(3)]
    for path, array in zip(inputs, arrays, strict=True):
        np.save(path, array)
    subprocess.run(
        [runner, tmp_path / "module", *inputs, "--platform", "cuda", "--out", tmp_path / "out"],
        env=os.environ | {"JAXKERNELS_PLUGIN_PATH": os.pathsep.join(sys.path)},
        check=True,
    )
    assert_trees_close(np.load(tmp_path / "out/0.npy"), scipy.special.softmax(arrays[0], -1), 1e-5)
    assert_trees_close(np.load(tmp_path / "out/1.npy"), product_of(*arrays[1:]), 1e-3)


def test_a_cubin_for_another_architecture():
    x, other = floats(2, 8), 80 if capability() >= 90 else 90
    message = f"another architecture: it was compiled for sm_{other}, .* is sm_{capability()}"
    with pytest.raises(Exception, match=message):
        samples.softmax(compute_capability=other)(x).block_until_ready()
    assert_trees_close(samples.softmax()(x), scipy.special.softmax(x, -1), 1e-5)


def hand_made(x):
    """Returns a function that makes the call which doubles `x`, with some attributes changed."""
    [(attributes, _)] = launches(make(SCALE_TTIR, "(n)->(n)", grid=1, arguments={"factor": 2}), x)
    call = jax.ffi.ffi_call("jaxkernels_cubin", jax.ShapeDtypeStruct(x.shape, x.dtype))
    return attributes["cubin"], lambda x, **changes: call(x, **attributes | changes)


def test_the_launcher_rejects_bad_calls():
    x = floats(3, 8)
    cubin, call = hand_made(x)
    for changes, message in [
        ({"version": 2}, "has version 2"),
        ({"cubin": cubin[: len(cubin) // 2]}, "truncated"),
        ({"cubin": b"text"}, "not a cubin"),
        ({"entry": "other"}, "has no kernel other"),
        ({"threads": 1.0}, "bad attribute threads"),
        ({"threads": 2048}, "threads must be from 1 to 1024"),
        ({"shared_bytes": 1 << 20}, "bytes of shared memory"),
        ({"batch_rank": 3}, "batch_rank must be"),
        ({"grid": np.array([1, 1])}, "grid must be three sizes"),
        ({"strides": np.array([32, 64])}, "buffer 1 has 96 bytes, too few"),
        ({"extents": np.array([32])}, "an entry for each"),
        ({"parameter_values": np.array([0, 2, 0, 0, 0, 0])}, "a buffer that the call does not"),
        ({"parameter_bytes": np.array([0, 0, 8, 4, 8, 8])}, "differ from the kernel's"),
    ]:
        with pytest.raises(Exception, match=f"jaxkernels_cubin: .*{message}"):
            call(x, **changes).block_until_ready()
    np.testing.assert_array_equal(call(x), 2 * x)


def test_command_buffers_outlive_a_flood_of_other_cubins():
    x = floats(3, 8)
    cubin, call = hand_made(x)

    def chain(paddings, **options):
        """Padding makes each cubin another entry of the launcher's cache."""

        def program(x):
            for padding in paddings:
                x = call(x, cubin=cubin + bytes(padding)) / 2
            return x + 1

        return jax.jit(program, compiler_options=options)

    captured = chain(range(1, 9), xla_gpu_graph_min_graph_size=1)
    flood = chain(range(9, 300), xla_gpu_enable_command_buffer="")
    for fn in captured, captured, flood, captured:
        np.testing.assert_array_equal(fn(x), x + 1)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda fn: np.asarray(fn(x)), [captured, flood] * 4):
            np.testing.assert_array_equal(result, x + 1)
