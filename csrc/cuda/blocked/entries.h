// Steps that treat each entry for itself. A `status` has a word for each member of the wave.
#pragma once

#include "cuda/blocked/wave.h"

namespace jaxkernels::blocked {

void ClearStatus(const Wave& wave, int32_t* status);

// A member whose status is 0 and whose `info` is not gets `failure`, or with 0 its `info`.
void NoteFailures(const Wave& wave, int32_t* status, const int32_t* info, int32_t failure = 0);

// If there is a status, it notes entries that are not finite.
template <class S>
void Copy(const Wave& wave, const Stack<S>& to, const Stack<S>& from, int rows, int columns,
          int32_t* status = nullptr);

// With zeros below the diagonal.
template <class S>
void CopyUpper(const Wave& wave, const Stack<S>& to, const Stack<S>& from, int rows, int columns);

template <class S>
void SetIdentity(const Wave& wave, const Stack<S>& a, int rows, int columns);

// ScaleToWorkingRange, which gives each member its unit and its first status.
template <class S>
void Scale(const Wave& wave, const Stack<S>& a, int rows, int columns, RealOf<S>* units,
           int32_t* status);

// Fills the members that have failed with NaN.
template <class S>
void SpoilFailed(const Wave& wave, const Stack<S>& a, int rows, int columns, const int32_t* status,
                 bool lower_only = false);

}  // namespace jaxkernels::blocked
