#include "algorithms/core/scaling.h"
#include "cuda/blocked/entries.h"

namespace jaxkernels::blocked {

void ClearStatus(const Wave& wave, int32_t* status) {
  ForEachPart(wave, OneBlock(1), [=] __device__(const BlockTeam& team, int member, int) {
    if (team.Rank() == 0) status[member] = 0;
  });
}

void NoteFailures(const Wave& wave, int32_t* status, const int32_t* info, int32_t failure) {
  ForEachPart(wave, OneBlock(1), [=] __device__(const BlockTeam& team, int member, int) {
    if (team.Rank() != 0 || status[member] != 0 || info[member] == 0) return;
    status[member] = failure != 0 ? failure : info[member];
  });
}

template <class S>
void Copy(const Wave& wave, const Stack<S>& to, const Stack<S>& from, int rows, int columns,
          int32_t* status) {
  const auto value = [=] __device__(int member, int i, int j) { return from.Of(member)(i, j); };
  Assign(wave, to, rows, columns, value, status);
}

template <class S>
void CopyUpper(const Wave& wave, const Stack<S>& to, const Stack<S>& from, int rows, int columns) {
  Assign(wave, to, rows, columns,
         [=] __device__(int member, int i, int j) { return i <= j ? from.Of(member)(i, j) : S{}; });
}

template <class S>
void SetIdentity(const Wave& wave, const Stack<S>& a, int rows, int columns) {
  Assign(wave, a, rows, columns, [] __device__(int, int i, int j) { return FromParts<S>(i == j); });
}

template <class S>
void Scale(const Wave& wave, const Stack<S>& a, int rows, int columns, RealOf<S>* units,
           int32_t* status) {
  ForEachPart(wave, OneBlock(rows * columns),
              [=] __device__(const BlockTeam& team, int member, int) {
                const auto scaling = ScaleToWorkingRange<false>(team, a.Of(member), rows, columns);
                if (team.Rank() != 0) return;
                units[member] = scaling.unit;
                status[member] = scaling.finite ? 0 : kStatusNonFinite;
              });
}

template <class S>
void SpoilFailed(const Wave& wave, const Stack<S>& a, int rows, int columns, const int32_t* status,
                 bool lower_only) {
  ForEachPart(wave, OneBlock(128), [=] __device__(const BlockTeam& team, int member, int) {
    if (status[member] == 0) return;
    const Matrix<S> spoilt = a.Of(member);
    ShareEntriesOf(team, a, rows, columns, [&](int i, int j) {
      if (!lower_only || j <= i) spoilt(i, j) = AllNaN<S>();
    });
  });
}

#define INSTANTIATE(S)                                                                   \
  template void Copy(const Wave&, const Stack<S>&, const Stack<S>&, int, int, int32_t*); \
  template void CopyUpper(const Wave&, const Stack<S>&, const Stack<S>&, int, int);      \
  template void SetIdentity(const Wave&, const Stack<S>&, int, int);                     \
  template void Scale(const Wave&, const Stack<S>&, int, int, RealOf<S>*, int32_t*);     \
  template void SpoilFailed(const Wave&, const Stack<S>&, int, int, const int32_t*, bool);
JK_FOR_EACH_ELEMENT(INSTANTIATE)

}  // namespace jaxkernels::blocked
