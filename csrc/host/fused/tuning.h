// The thresholds inside the fused target.
#pragma once

namespace jaxkernels::fused {

// The least work between two votes for which a thread is kept spinning.
inline constexpr double kRoundNanosecondsPerThread = 2'000;
inline constexpr int kSpinsBeforeYielding = 256;

// A group that runs ahead lets the others run after this many votes, as one of them may give up.
inline constexpr int kMostVotesInTurn = 64;

}  // namespace jaxkernels::fused
