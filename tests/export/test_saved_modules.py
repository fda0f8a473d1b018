"""What a release saved runs in every later one. make_fixtures.py adds to saved/."""

import jax
import numpy as np
import pytest
from export_support import arrays, assert_same, in_jax, needs_flatbuffers
from make_fixtures import CUBIN_CAPABILITY, EXPORTED, FOLDER, FUSED_ARCHITECTURE, path_of

import jaxkernels
from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cpu import encoding
from support import assert_trees_close, on_gpu


def test_every_target_has_a_fixture():
    ours = [target for target in jaxkernels.targets() if target.name.startswith("jaxkernels_")]
    missing = [path.name for path in map(path_of, ours) if not path.exists()]
    assert not missing, "add a case to tests/export/make_fixtures.py, and run it"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.*.npz")), ids=lambda path: path.stem)
def test_saved_module(path):
    name, platform = path.stem.split(".")
    if not registry.LIBRARIES[platform].targets:
        pytest.skip("the CUDA library was not built")
    if name == "jaxkernels_fused_matmul" and name not in registry.LIBRARIES[platform].targets:
        pytest.skip("cuBLASLt's headers were not found")
    archive, target = np.load(path), registry.LIBRARIES[platform].targets[name]
    assert registry.PLATFORMS[target.platform] == platform
    assert (target.signature, target.attributes) == (archive["signature"], archive["attributes"])
    assert set(target.dtypes) >= set(archive["dtypes"])

    # Without a GPU, the Host handler checks a CUDA module's call, and ignores its workspace.
    backend = "gpu" if platform == "cuda" and on_gpu() else "cpu"
    if backend == "cpu" and name not in registry.LIBRARIES["cpu"].targets:
        return
    if (
        name == registry.CUBIN_LAUNCHER
        and float(jax.devices()[0].compute_capability) * 10 != CUBIN_CAPABILITY
    ):
        pytest.skip("its cubin is for another architecture")
    if name == encoding.TARGET and encoding.architecture() != FUSED_ARCHITECTURE:
        pytest.skip("its code is for another architecture")
    with jax.default_device(jax.devices(backend)[0]):
        results = in_jax(archive["module"].tobytes(), *arrays(archive, "in"))
    for x, y in zip(results, arrays(archive, "out"), strict=True):
        assert_trees_close(x, y, 1e-10 if y.dtype.name in ("float64", "complex128") else 2e-5)


@needs_flatbuffers
def test_serialised_exported():
    archive = np.load(EXPORTED)
    inputs, expected = arrays(archive, "in"), arrays(archive, "out")
    exported = jax.export.deserialize(bytearray(archive["module"]))
    assert_same(jax.jit(jax.value_and_grad(exported.call))(*inputs), expected)
    module = jaxkernels.export.upgrade(archive["module"].tobytes(), *inputs)
    assert_same(in_jax(module, *inputs), expected[:1])
