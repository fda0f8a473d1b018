import cuda_support
import pytest

from jaxkernels._src.routing import cuda_fusion
from support import on_gpu


@pytest.fixture
def on_cuda(monkeypatch, tmp_path_factory):
    """Programs fuse with the CUDA back end: on the GPU if there is one, else on the emulator."""
    if not on_gpu():
        cuda_support.emulate(monkeypatch, tmp_path_factory.getbasetemp())


@pytest.fixture(autouse=True)
def _emulator_if_asked(request):
    if request.config.getoption("--fuse-on-emulator"):
        request.getfixturevalue("on_cuda")


@pytest.fixture(autouse=True)
def team(request, monkeypatch):
    """The CUDA threads for each member, if a test's parameter or `--team` says."""
    size = getattr(request, "param", None) or request.config.getoption("--team")
    if size:
        monkeypatch.setattr(cuda_fusion, "TEAMS", (size,))
        monkeypatch.setattr(cuda_fusion, "LONE_TEAMS", (1 if size == 1 else 32,))
    return size
