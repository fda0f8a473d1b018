// The bits of |x| that hold its exponent. These order as numbers do, with NaN above infinity.
#pragma once

#include "cuda/runtime/warp.h"

namespace jaxkernels::tuned {

template <class S>
__device__ __forceinline__ unsigned MagnitudeBits(S x) {
  const auto high = [](RealOf<S> part) {
    const auto bits = BitCast<LaneBits<RealOf<S>>>(part);
    return static_cast<unsigned>(bits >> (8 * sizeof(bits) - 32)) & 0x7fffffffu;
  };
  return Max(high(Re(x)), high(Im(x)));
}

template <class R>
__device__ __forceinline__ R FromMagnitudeBits(unsigned bits) {
  return BitCast<R>(LaneBits<R>{bits} << (8 * sizeof(R) - 32));
}

}  // namespace jaxkernels::tuned
