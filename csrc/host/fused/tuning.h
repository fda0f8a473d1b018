// The thresholds inside the fused target.
#pragma once

namespace jaxkernels::fused {

// The largest orders at which a routine works in the kernel's arrays. Above them, copying costs
// little beside the target's own work, and for one lane LAPACK does better.
inline constexpr int kLargestDirect = 48;
inline constexpr int kLargestDirectScalar = 16;

// The least work between two votes for which a thread is kept spinning.
inline constexpr double kRoundNanosecondsPerThread = 2'000;
inline constexpr int kSpinsBeforeYielding = 256;

// A group that runs ahead lets the others run after this many votes, as one of them may give up.
inline constexpr int kMostVotesInTurn = 64;

}  // namespace jaxkernels::fused
