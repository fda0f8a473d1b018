// Choosing among the instruction sets that the lane kernels are compiled for.
#pragma once

namespace jaxkernels {

// kScalar has one lane. It serves batches too small to fill a vector.
enum class Isa { kScalar, kBaseline, kAvx2, kAvx512 };

// The build sets a bit for each instruction set, in the order above, where it compiles handlers.
#ifndef JK_BUILT_ISAS
#define JK_BUILT_ISAS 0
#endif
static constexpr bool IsBuilt(Isa isa) { return JK_BUILT_ISAS >> static_cast<int>(isa) & 1; }

// The best that the processor runs, unless JAXKERNELS_ISA names another. Throws if it names one
// that is unknown or that the processor lacks.
Isa ActiveIsa();

// Calls `body.template operator()<isa>()`. A lane kernel is a function template over Isa, and each
// of its specialisations is defined in the objects compiled for that instruction set.
template <Isa kCandidate = Isa::kAvx512, class Body>
void WithIsa(Isa isa, Body&& body) {
  if constexpr (IsBuilt(kCandidate)) {
    if (isa == kCandidate) return body.template operator()<kCandidate>();
  }
  if constexpr (kCandidate != Isa::kScalar) {
    WithIsa<static_cast<Isa>(static_cast<int>(kCandidate) - 1)>(isa, body);
  }
}

}  // namespace jaxkernels
