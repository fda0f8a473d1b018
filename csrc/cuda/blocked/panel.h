// A panel is a few columns that one block factors, in shared memory if they fit.
#pragma once

#include "cuda/blocked/wave.h"

namespace jaxkernels::blocked {

// The width of a full panel, and the order of the triangles on the diagonal: a lane for each row.
inline constexpr int kPanelWidth = 32;

template <class S>
struct Panel {
  int rows, width;
  bool staged;

  // At most `columns` wide.
  Panel(const Wave& wave, int given_rows, int columns) : rows(given_rows) {
    const size_t room = DeviceFor(wave.call()).dynamic_shared_bytes;
    for (int most = kPanelWidth; most >= tuning::kLeastPanelWidth; most /= 2) {
      width = std::min(columns, most);
      if ((staged = Bytes() <= room)) return;
    }
    width = std::min(columns, kPanelWidth);
  }

  Grid Block(int items) const { return OneBlock(items, staged ? Bytes() : 0); }

  // Calls factor(matrix), which must end in a barrier, on the panel or a copy of it.
  template <class Factor>
  __device__ __forceinline__ void Work(const BlockTeam& team, Matrix<S> a, Factor&& factor) const {
    if (!staged) return factor(a);
    const Matrix<S> copy{DynamicShared<S>(), width | 1};
    ShareEntries(team, rows, width, [&](int i, int j) { Fetch<true>(copy(i, j), a(i, j)); });
    FinishFetching();
    team.Sync();
    factor(copy);
    ShareEntries(team, rows, width, [&](int i, int j) { a(i, j) = copy(i, j); });
  }

 private:
  size_t Bytes() const { return sizeof(S) * rows * (width | 1); }
};

}  // namespace jaxkernels::blocked
