// Every threshold inside the CUDA targets, measured with CUDA 13: the driver's on an H200, and the
// rest on an H100. What a GPU allows is asked of it, in runtime/device.h. Whether stock JAX serves
// a call instead depends on JAX's version, and is decided in jaxkernels/_src/routing/cuda.py.
#pragma once

#include <cstddef>

namespace jaxkernels::tuning {

// The driver.

// A member whose arrays take no more bytes than this gets one thread.
constexpr int MostBytesAlone(size_t real_bytes) { return real_bytes == 4 ? 800 : 1150; }
// So does a larger one that can keep no more busy, up to this size. Then a warp takes fewer than 32
// members, so that a multiprocessor's shared memory holds this many warps.
inline constexpr int kMostSerialBytes = 32 << 10, kSerialWarpsAMultiprocessor = 8;
// A team grows until it has a thread for each so many bytes, which keeps a multiprocessor full.
constexpr int BytesAThread(size_t real_bytes, bool repeats_work) {
  return repeats_work ? 110 * real_bytes : 240;
}
// It grows further while the batch leaves each multiprocessor fewer threads than this.
inline constexpr int kFewestThreadsAMultiprocessor = 64;
inline constexpr int kMostTeamThreads = 512;
// Of a block that holds several teams. It lasts as long as its slowest member.
inline constexpr int kBlockThreads = 64;
inline constexpr int kSingleRegisters = 64;  // The most for a thread in single precision.

// What the tuned kernels are for. Beyond it come the blocked ones.

inline constexpr int kLargestOrder = 128;
inline constexpr int kLargestArea = 128 * 128;  // Of tall and wide matrices.
inline constexpr int kLargestFullBasis = 256;

// Kernels with a member in each thread's registers: their largest orders.

constexpr int LargestOrderAlone(size_t entry_bytes, bool complex) {
  return complex ? 4 : entry_bytes == 4 ? 8 : 6;
}

// Cholesky, LU and substitution on tiles in registers.

// Two or three rows a thread halve the shuffles, while the registers last.
constexpr int TileLanes(int order, size_t entry_bytes) {
  if (order <= 16) return order <= 8 || entry_bytes <= 8 ? 8 : 16;
  return order <= 24 && entry_bytes == 4 ? 8 : 32;
}
inline constexpr int kMostTileBytesAThread = 288;
constexpr int TileBlockThreads(size_t entry_bytes) { return entry_bytes == 4 ? 128 : 64; }
// On a multiprocessor. This caps a thread's registers at 80, or at 128 if its tile is large.
constexpr int TileThreadsAtOnce(size_t bytes_a_thread) { return bytes_a_thread <= 128 ? 768 : 512; }
// Wide chunks of right-hand sides load the factors less often, but must leave this many threads.
inline constexpr int kEnoughSubstitutionThreads = 1 << 17, kMostPanelsInAChunk = 16;

// QR, eigh and the SVD in shared memory.

// The entries for which a team has one thread. With a multiprocessor to spare for every member it
// is latency that counts, and teams are larger.
constexpr int QrEntriesAThread(size_t entry_bytes) { return entry_bytes == 4 ? 64 : 45; }
constexpr int EighEntriesAThread(int n, size_t entry_bytes) {
  return entry_bytes == 4 ? (n <= 64 ? 45 : 64) : (n <= 32 ? 45 : 32);
}
constexpr int SvdEntriesAThread(int rows) { return rows <= 16 ? 22 : 32; }
inline constexpr int kOrmqrEntriesAThread = 32, kEntriesAThreadForFew = 2;
inline constexpr int kWantedSlotBytesABlock = 56 * 1024;
constexpr int SlotBlockThreads(int team_threads) { return team_threads < 8 ? 128 : 256; }

// Whether a real QR is faster on a tile in registers. It is not if that would be mostly padding.
constexpr bool QrFillsATile(int long_side, int short_side) {
  return long_side >= 5 && long_side <= 2 * short_side;
}
// Where divide and conquer overtakes QR iteration.
inline constexpr int kLeastDividedOrder = 28;
// A panel of the vectors that reflectors act on. Saved modules have workspace for no more.
inline constexpr int kOrmqrPanelEntries = 8192, kOrmqrPanelVectors = 64;

// Blocked kernels. These are estimates, not the results of a search.

inline constexpr size_t kMostWaveBytes = 512 << 20;
inline constexpr int kMostMembersAWave = 1 << 15;
inline constexpr int kLeastPanelWidth = 8;
// Up to this many right-hand sides each get a block. More are solved for by products.
inline constexpr int kMostSeparateVectors = 8;
inline constexpr int kReflectorEntriesAThread = 2;
// Up to this order, the merges of a level share one launch for their vectors.
inline constexpr int kLargestPlainMerge = 48;
// cuSOLVER serves one matrix, and another for each so much of the order, for Cholesky, LU and eigh.
inline constexpr int kOrderForEachVendorCall[] = {384, 256, 448};
inline constexpr int kSpareVendorEntries = 1 << 21;

// Cosine transforms, on an H200. A block serves several rounds of lines, to repay its tables.

inline constexpr int kLineBlockThreads = 256, kLineRealsAThread = 24;
inline constexpr int kLineBlocksAMultiprocessor = 24;

// Products. Small blocks keep copies in flight while other blocks multiply.

inline constexpr int kProductThreads = 64, kProductTileSide = 4;
inline constexpr int kProductEntriesABlock = 4096, kProductBytesABlock = 40 * 1024;
inline constexpr int kMostStagedProductBytes = 80 * 1024;

}  // namespace jaxkernels::tuning
