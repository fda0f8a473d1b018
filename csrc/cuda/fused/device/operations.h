// The library's operations for one member, with its loops rolled and its arrays on the
// thread's stack. routines.h has quicker forms of the smallest.
#pragma once

#include "algorithms/ops/eig.h"
#include "algorithms/ops/eigh.h"
#include "algorithms/ops/exponential.h"
#include "algorithms/ops/hessenberg.h"
#include "algorithms/ops/lu.h"
#include "algorithms/ops/multiply_by_q.h"
#include "algorithms/ops/qr.h"
#include "algorithms/ops/schur.h"
#include "algorithms/ops/substitution.h"
#include "algorithms/ops/svd.h"
#include "algorithms/ops/sylvester.h"
#include "algorithms/ops/triangular_logarithm.h"
#include "algorithms/ops/triangular_root.h"
#include "cuda/fused/device/group.h"

namespace jaxkernels::fused {

// Each gives the operation of the target that it is named after.
namespace plans {

#define JK_PLAN(Name, ...)                     \
  struct Name {                                \
    template <class T>                         \
    static constexpr auto For(Plan<T>& plan) { \
      return __VA_ARGS__;                      \
    }                                          \
  }

JK_PLAN(Getrf, LuOperation<T>(plan, LuGoal::kFactors));
JK_PLAN(Gesv, LuOperation<T>(plan, LuGoal::kSolve));
JK_PLAN(Inv, LuOperation<T>(plan, LuGoal::kInverse));
JK_PLAN(Det, LuOperation<T>(plan, LuGoal::kDet));
JK_PLAN(Slogdet, LuOperation<T>(plan, LuGoal::kSlogdet));
JK_PLAN(Potrs,
        SubstitutionOperation<T>(plan, CholeskySweeps(plan.Flag("lower")), plan.Size('k'), false));
JK_PLAN(Getrs,
        SubstitutionOperation<T>(plan, LuSweeps(plan.Flag("transpose"), plan.Flag("conjugate")),
                                 plan.Size('k'), false));
JK_PLAN(Trsm, SubstitutionOperation<T>(
                  plan,
                  TriangularSweeps(plan.Flag("lower"), plan.Flag("transpose") == plan.Flag("left"),
                                   plan.Flag("conjugate"), plan.Flag("unit_diagonal")),
                  plan.Size(plan.Flag("left") ? 'c' : 'r'), !plan.Flag("left")));
JK_PLAN(Geqrf, QrOperation<T>(plan, QrGoal::kReflectors));
JK_PLAN(Orgqr, QrOperation<T>(plan, QrGoal::kQ));
JK_PLAN(Qr, QrOperation<T>(plan, QrGoal::kFactors));
JK_PLAN(Ormqr, MultiplyByQOperation<T>(plan));
JK_PLAN(Syevd, EighOperation<T>(plan));
JK_PLAN(Gesdd, SvdOperation<T>(plan));
JK_PLAN(Gehrd, HessenbergOperation<T>(plan));
JK_PLAN(Gees, SchurOperation<T>(plan));
JK_PLAN(Geev, EigOperation<T>(plan));
JK_PLAN(Expm, ExponentialOperation<T>(plan, false));
JK_PLAN(ExpmFrechet, ExponentialOperation<T>(plan, true));
JK_PLAN(Trsqrt, TriangularRootOperation<T>(plan));
JK_PLAN(Trlog, TriangularLogarithmOperation<T>(plan));
JK_PLAN(Trsyl, SylvesterOperation<T>(plan));

#undef JK_PLAN

}  // namespace plans

template <class Operation, class R>
struct Planned {
  Operation operation;
  Needs<R> needs;
};

template <class Target, class T, class Describe>
constexpr auto PlanOnStack() {
  const Shapes shapes = Describe{}();
  Plan<T> plan(shapes);
  const auto operation = Target::For(plan);
  // An operand cannot be read in place, where its lanes are interleaved.
  const Needs<RealOf<T>> asked = plan.Finish();
  for (int i = 0; i < shapes.num_operands; ++i) {
    if (asked.loads[i].rows == 0) plan.Operand(i);
  }
  return Planned<decltype(operation), RealOf<T>>{operation, plan.Finish()};
}

template <class R, int kOperands>
struct StackWork {
  u8* stack;
  Array<R> operands[kOperands];

  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Array<Entry>& array) const {
    return {reinterpret_cast<Entry*>(stack + array.offset), array.stride};
  }
  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Output<Entry>& output) const {
    return (*this)(output.array);
  }
  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Input<Entry>& input) const {
    const Array<R> copy = operands[input.index];
    return (*this)(Array<Entry>{copy.offset, copy.stride / input.extent.parts, 0, false});
  }
};

// Copies the arrays from number kIndex on: the operands to the stack, or the results from it.
template <class Call, bool kOperands, int kIndex = 0, class R, int kCount>
JK_INLINE void Pass(StackWork<R, kCount>& work, auto array, auto... rest) {
  if constexpr ((kIndex < kCount) == kOperands) {
    constexpr Passage<R> kPassage = kOperands ? Call::kPlanned.needs.loads[kIndex]
                                              : Call::kPlanned.needs.stores[kIndex - kCount];
    if constexpr (kOperands) work.operands[kIndex] = kPassage.array;
    const Matrix<R> own = work(kPassage.array);
#pragma unroll(kPassage.length < 8 ? 4 : 1)
    for (int i = 0; i < kPassage.rows; ++i) {
#pragma unroll 8
      for (int j = 0; j < kPassage.length; ++j) {
        auto& entry = array[i * kPassage.length + j];
        if constexpr (kOperands) {
          own(i, j) = kPassage.integers ? static_cast<i32>(entry) : static_cast<R>(entry);
        } else if constexpr (kPassage.integers) {
          entry = static_cast<i32>(own(i, j));
        } else {
          entry = own(i, j);
        }
      }
    }
  }
  if constexpr (sizeof...(rest) > 0) Pass<Call, kOperands, kIndex + 1>(work, rest...);
}

template <class Target, class T, class Describe>
struct StackCall {
  static constexpr auto kPlanned = PlanOnStack<Target, T, Describe>();
  static_assert(!kPlanned.needs.mistake && !kPlanned.needs.too_large);
};

// `Describe` is a lambda that returns the call's Shapes. The arrays are row-major, of real numbers.
template <class Target, class T, class Describe>
JK_INLINE void RunOnStack(Describe, auto... arrays) {
  using Call = StackCall<Target, T, Describe>;
  constexpr auto kOperation = Call::kPlanned.operation;
  alignas(16) u8 stack[Call::kPlanned.needs.bytes];
  StackWork<RealOf<T>, Describe{}().num_operands> work{stack, {}};
  Pass<Call, true>(work, arrays...);
  kOperation.Run(SerialTeam{}, work);
  Pass<Call, false>(work, arrays...);
}

}  // namespace jaxkernels::fused
