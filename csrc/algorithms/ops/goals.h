// Where several targets share an operation, this tells them apart.
#pragma once

namespace jaxkernels {

// A factorisation, then one of these.
enum class LuGoal { kFactors, kSolve, kInverse, kDet, kSlogdet };

enum class QrGoal {
  kReflectors,  // A gives R, with the reflectors below its diagonal, and tau.
  kFactors,     // A gives Q and R.
  kQ            // The reflectors and tau give Q.
};

}  // namespace jaxkernels
