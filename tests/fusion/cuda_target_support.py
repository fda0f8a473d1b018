"""A call of the CUDA target for fused kernels that is made by hand."""

import jax
import numpy as np

from jaxkernels._src.fusion.cuda import encoding, nvrtc

# Each thread of any grid takes its share of the doubles. It adds 1 to a result that was cleared.
SOURCE = """
extern "C" __global__ void jaxkernels_fused(const double* x, double* tripled, int* runs) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = first; i < COUNT; i += gridDim.x * blockDim.x) tripled[i] = 3 * x[i];
  if (first == 0) *runs += 1;
}
"""


def source(count):
    return SOURCE.replace("COUNT", str(count))


def portable(text):
    """As PTX alone, which any GPU from sm_75 on runs if its driver is as new as this NVRTC."""
    return b"", nvrtc.find((99, 0)).compile(text, "compute_75")


def triple(x, build=portable, launch=(3, 64, 1), **changes):
    """Three times `x`, and 1."""
    sizes = [x.size * 8, x.size * 8, 4]
    attributes = encoding.attributes(build(source(x.size)), 75, launch, sizes, [0, 0, 4]) | changes
    results = (jax.ShapeDtypeStruct(x.shape, x.dtype), jax.ShapeDtypeStruct((), np.int32))
    return jax.ffi.ffi_call(encoding.TARGET, results)(x, **attributes)
