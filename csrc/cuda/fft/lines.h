// Fourier transforms of lines in shared memory. Neighbouring threads take neighbouring lines, so
// whatever a stage's stride, they use different banks and the same twiddle.
#pragma once

#include "algorithms/steps/fft/folding.h"
#include "algorithms/steps/fft/tables.h"
#include "cuda/runtime/copies.h"

namespace jaxkernels::fft {

// The threads of a block that share a line. All of its teams are in step.
struct LineTeam {
  static constexpr bool kAlone = false;
  int shift, size;  // A block has 2^shift lines.

  JK_HOST_DEVICE int PerBlock() const { return 1 << shift; }
  __device__ int Index() const { return threadIdx.x & (PerBlock() - 1); }
  __device__ int Rank() const { return threadIdx.x >> shift; }
  __device__ int Size() const { return size; }
  __device__ void Sync() const { __syncthreads(); }
};

// The stages of a complex transform, as a kernel's parameter.
template <class S>
class LineStages {
  using T = Complex<S>;

 public:
  explicit LineStages(int length) : length_(length) {
    int stride = length;
    for (const int radix : Radices(length)) {
      stages_[count_++] = {radix, length / stride, stride / radix};
      stride /= radix;
    }
    for (int half = 1; half <= kLargestUnrolledRadix / 2 - 1; ++half) {
      for (int i = 0; i < half * half; ++i) {
        roots_[half - 1][i] = Root<S>((i / half + 1) * (i % half + 1), 2 * half + 1);
      }
    }
  }

  int LargestRadix() const { return count_ ? stages_[count_ - 1].radix : 1; }
  // The entries that a line needs, with a spare one for a half spectrum.
  int Room() const { return (LargestRadix() > kLargestUnrolledRadix ? 2 : 1) * length_ + 1; }

  // The stages reverse the digits of a frequency.
  __device__ int Position(int k) const {
    if (k == length_) return k;
    int position = 0;
    JK_ROLLED
    for (int i = 0; i < count_; k /= stages_[i++].radix) {
      position += k % stages_[i].radix * stages_[i].stride.value;
    }
    return position;
  }

  // Entry k of `circle` is Root(k, length).
  __device__ __forceinline__ void Run(const LineTeam& team, const Factor<S>* circle, T* x) const {
    JK_ROLLED
    for (int i = 0; i < count_; ++i) {
      const Stage stage = stages_[i];
      const auto unrolled = [&](auto radix) { RunUnrolled(team, radix, stage, circle, x); };
      switch (stage.radix) {
        case 2:
          unrolled(Fixed<2>{});
          break;
        case 3:
          unrolled(Fixed<3>{});
          break;
        case 4:
          unrolled(Fixed<4>{});
          break;
        case 5:
          unrolled(Fixed<5>{});
          break;
        case 7:
          unrolled(Fixed<7>{});
          break;
        case 8:
          unrolled(Fixed<8>{});
          break;
        default:
          RunShared(team, stage, circle, x);
      }
    }
  }

 private:
  struct Stage {
    int radix, blocks;
    SmallDivisor stride;
  };

  // One butterfly's entries.
  struct Points {
    T* first;
    int stride, turn;
    const Factor<S>* circle;

    __device__ __forceinline__ Points(const Stage& stage, int number, const Factor<S>* all, T* x)
        : stride(stage.stride.value), circle(all) {
      const int block = stage.stride.Divide(number), j = number - block * stride;
      first = x + (block * stage.radix * stride + j);
      turn = j * stage.blocks;
    }
    __device__ T Read(int r) const { return first[r * stride]; }
    __device__ void Write(int k, T value) const {
      first[k * stride] = k > 0 && stride > 1 ? Times(value, circle[k * turn]) : value;
    }
  };

  template <class Radix>
  __device__ __forceinline__ void RunUnrolled(const LineTeam& team, Radix radix, const Stage& stage,
                                              const Factor<S>* circle, T* x) const {
    ForEach(team, 0, length_ / Radix::value, [&](int number) {
      const Points points(stage, number, circle, x);
      Butterfly<S>(
          radix, roots_[(Radix::value - 2) / 2 % 3], [&](int r) { return points.Read(r); },
          [&](int k, T value) { points.Write(k, value); });
    });
  }

  // OddPoints for a large radix, with the team sharing each butterfly.
  __device__ __forceinline__ void RunShared(const LineTeam& team, const Stage& stage,
                                            const Factor<S>* circle, T* x) const {
    constexpr int kAtOnce = 4;
    const int radix = stage.radix, half = radix / 2, butterflies = length_ / radix;
    T* const spare = x + length_ + 1;
    ForEachEntry(team, butterflies, half + 1, [&](int number, int r) {
      const Points points(stage, number, circle, x);
      const T low = points.Read(r), high = r > 0 ? points.Read(radix - r) : T{};
      spare[number * radix + r] = low + high;
      if (r > 0) spare[number * radix + radix - r] = low - high;
    });
    ForEachEntry(team, butterflies, half / kAtOnce + 1, [&](int number, int part) {
      const T* const pairs = spare + number * radix;
      T even[kAtOnce] = {}, odd[kAtOnce] = {};
      int angles[kAtOnce] = {};
      JK_ROLLED
      for (int r = 1; r <= half; ++r) {
        const T sum = pairs[r], difference = pairs[radix - r];
        For(0, Fixed<kAtOnce>{}, [&](int i) {
          angles[i] += (part * kAtOnce + i) * butterflies;
          if (angles[i] >= length_) angles[i] -= length_;
          const Factor<S> root = circle[angles[i]];
          even[i] = even[i] + sum * root.re;
          odd[i] = odd[i] + difference * root.im;
        });
      }
      const Points points(stage, number, circle, x);
      For(0, Fixed<kAtOnce>{}, [&](int i) {
        const int k = part * kAtOnce + i;
        if (k <= half) points.Write(k, PlusI(pairs[0] + even[i], odd[i]));
        if (k <= half && k > 0) points.Write(radix - k, MinusI(pairs[0] + even[i], odd[i]));
      });
    });
  }

  int length_, count_ = 0;
  Stage stages_[12];       // Enough for any line that fits in shared memory.
  Factor<S> roots_[3][9];  // For radices 3, 5 and 7, as in plan.h.
};

}  // namespace jaxkernels::fft
