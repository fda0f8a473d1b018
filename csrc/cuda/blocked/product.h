// Matrix products of any views.
#pragma once

#include "cuda/blocked/wave.h"

namespace jaxkernels::blocked {

// Reflectors lie under an implicit unit diagonal, with something else above it.
enum class Form { kDense, kUnitLower, kUnitUpper };

template <class S>
struct Factor {
  Stack<S> stack;
  Form form = Form::kDense;

  Factor Transposed() const {
    return {stack.Transposed(), form == Form::kDense       ? Form::kDense
                                : form == Form::kUnitLower ? Form::kUnitUpper
                                                           : Form::kUnitLower};
  }
};

enum class Update { kSet, kSubtract };

// Sets c to a b, or subtracts that. It is m by n, and the sums have k terms; with none, c stays.
template <class S>
void Multiply(const Wave& wave, Update update, const Stack<S>& c, const Factor<S>& a,
              const Factor<S>& b, int m, int n, int k);

}  // namespace jaxkernels::blocked
