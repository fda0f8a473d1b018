"""The CUDA wheels' projects stay in step with the main one."""

import tomllib

import pytest

import jaxkernels
from support.process import ROOT


def project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())


@pytest.mark.any_jax
@pytest.mark.parametrize("major", [12, 13])
def test_versions_and_build_requirements_agree(major):
    main, cuda = project("."), project(f"packaging/cuda{major}")
    assert main["project"]["version"] == cuda["project"]["version"] == jaxkernels.__version__
    assert f"jaxkernels=={jaxkernels.__version__}" in cuda["project"]["dependencies"]
    known = {line.partition(";")[0] for line in main["build-system"]["requires"]}
    assert all(line in known or "cublas" in line for line in cuda["build-system"]["requires"])
