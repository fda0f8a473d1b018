// Every threshold inside the CUDA targets, measured with CUDA 13 on an H200 or an H100. What a GPU
// allows is asked of it, in runtime/device.h. Whether stock JAX serves a call instead depends on
// JAX's version, and is decided in jaxkernels/_src/routing/cuda.py.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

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
// Of Cholesky, LU and substitution. Above 112, a complex128 matrix fits in no GPU's shared memory.
constexpr int LargestTiledOrder(size_t entry_bytes) {
  return entry_bytes == 16 ? 112 : kLargestOrder;
}
// One vector is better solved for as its matrix streams past, if few matrices fit in shared memory.
constexpr bool StreamsMatrix(int order, size_t entry_bytes, bool complex, int64_t batch) {
  return complex ? order > 64 : order > 112 && entry_bytes == 8 && batch > 128;
}
// Where divide and conquer by launches overtakes a block's iteration, for an SVD with vectors.
constexpr bool SvdDivides(int64_t short_side, size_t entry_bytes, bool complex, int64_t batch) {
  const size_t bytes = short_side * short_side * entry_bytes;
  return bytes > 64 << 10 || (batch >= 64 && bytes >= (complex ? 48 : 32) << 10);
}
inline constexpr int kLargestComplexQr = 112;   // The shorter side.
inline constexpr int kLargestArea = 128 * 128;  // Of tall and wide matrices.
inline constexpr int kLargestFullBasis = 256;

// Kernels with a member in each thread's registers.

constexpr int LargestOrderAlone(size_t entry_bytes, bool complex) {
  return complex ? 4 : entry_bytes == 4 ? 8 : 6;
}
// Cholesky and LU hold only one matrix.
constexpr int LargestFactoredAlone(bool complex) { return complex ? 4 : 8; }
// A block stages its members in static shared memory.
constexpr int AloneBlockThreads(size_t member_bytes) { return member_bytes <= 300 ? 128 : 32; }
// Members this small keep too few bytes in flight, so a block asks for those of a later one.
inline constexpr int kMostPrefetchedBytes = 32, kMembersAhead = 1 << 18;
// A determinant writes no matrix. For members up to this size, staging costs more than it saves.
inline constexpr int kMostUnstagedBytes = 72, kUnstagedThreads = 128;
constexpr int UnstagedPerThread(size_t member_bytes) { return member_bytes <= 16 ? 2 : 1; }

// Cholesky, LU, QR and substitution on tiles in registers.

// A heavy tile gives each thread twice as much, so that fewer of them repeat a step's overhead.
constexpr bool IsCholeskyHeavy(int order, size_t entry_bytes, bool complex) {
  return !complex && order * entry_bytes >= 192;
}
constexpr bool IsLuHeavy(int order, size_t entry_bytes, bool complex) {
  return !complex && (order == 48 || order == 64 || (order == 128 && entry_bytes == 4));
}
// Two or three rows a thread halve the shuffles, while the registers last.
constexpr int TileLanes(int order, size_t entry_bytes, bool heavy) {
  if (order <= 16) return order <= 8 || entry_bytes <= 8 ? 8 : 16;
  if (order <= 24) return heavy || entry_bytes == 4 ? 8 : 32;
  return heavy && order * entry_bytes <= 256 && order < 64 ? 16 : 32;
}
constexpr int MostTileBytesAThread(bool heavy) { return heavy ? 576 : 288; }
constexpr int TileBlockThreads(size_t entry_bytes, bool heavy) {
  return entry_bytes == 4 && !heavy ? 128 : 64;
}
// On a multiprocessor. This caps a thread's registers at 80, 128 or 168.
constexpr int TileThreadsAtOnce(size_t bytes_a_thread) {
  return bytes_a_thread <= 128 ? 768 : bytes_a_thread <= 288 ? 512 : 384;
}
// Loops that have to end early do so after a multiple of this many columns.
constexpr int ColumnChunk(int columns) { return columns <= 16 ? 4 : 8; }
// Wide chunks of right-hand sides load the factors less often, but must leave this many threads.
inline constexpr int kEnoughSubstitutionThreads = 1 << 17, kMostPanelsInAChunk = 16;

// Real eigh and SVD with whole rows in registers. With longer rows a multiprocessor holds too few
// matrices to hide their serial iterations.

inline constexpr size_t kMostRowBytes = 256;
// Of a team. An entry has these bytes on all sides together.
constexpr int RowThreads(int order, size_t entry_bytes) {
  const size_t row = order * entry_bytes;
  if (order % 3 == 0) return row <= 192 ? order / 3 : order / 3 * 4;
  return row <= (entry_bytes == 16 ? 128 : 256) ? order / 2 : order;
}
// On a multiprocessor, which caps a thread's registers.
constexpr int RowThreadsAtOnce(size_t bytes_a_thread, size_t real_bytes) {
  const size_t registers = bytes_a_thread / 4 + (real_bytes == 4 ? 40 : 60);
  return 128 * (registers <= 190 ? std::max<size_t>(512 / registers, 3) : 2);
}
constexpr int RowBlockThreads(int at_once) {
  return at_once <= 384 ? at_once : at_once <= 512 ? 256 : 128;
}
// Divide and conquer takes less time over one matrix.
constexpr bool EighPaysInRows(size_t row_bytes, int64_t members_a_multiprocessor) {
  return row_bytes <= 128 || members_a_multiprocessor >= 3;
}
// For values alone, slots need only half the memory.
constexpr bool SvdPaysInRows(int order, size_t real_bytes, bool with_vectors) {
  return with_vectors || real_bytes == 4 || order <= 16;
}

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

// Whether a real QR or SVD is faster in registers. It is not if those would be mostly padding.
constexpr bool FillsATile(int long_side, int short_side) {
  return long_side >= 5 && long_side <= 2 * short_side;
}
// Where divide and conquer overtakes QR iteration.
inline constexpr int kLeastDividedOrder = 28;
// A panel of the vectors that reflectors act on. Saved modules have workspace for no more.
inline constexpr int kOrmqrPanelEntries = 8192, kOrmqrPanelVectors = 64;

// Blocked kernels. Most of these are estimates, not the results of a search.

inline constexpr size_t kMostWaveBytes = 512 << 20;
inline constexpr int kMostMembersAWave = 1 << 15;
constexpr bool SuitsCublasLt(int64_t count, int64_t m, int64_t n, int64_t k) {
  return std::min({m, n, k}) >= 32 && count * m * n * k >= 1 << 26;
}
inline constexpr int kLeastPanelWidth = 8;
// Up to this many right-hand sides each get a block. More are solved for by products.
inline constexpr int kMostSeparateVectors = 8;
inline constexpr int kReflectorEntriesAThread = 2;
// Up to this order, the merges of a level share one launch for their vectors.
inline constexpr int kLargestPlainMerge = 48;
// The multishift QR iteration. A thread's registers hold all the rows that a window reflects.
inline constexpr int kBulgesAChain = 8, kLargestBlockSolvedWhole = 32;
constexpr int StepsAWindow(size_t real_bytes) { return real_bytes == 4 ? 32 : 24; }
// It overtakes the driver above this many bytes a matrix, or if two outgrow shared memory.
inline constexpr size_t kMostPlainSchurBytes = 80 << 10;
// cuSOLVER serves one matrix, and another for each so much of the order, for Cholesky, LU and eigh.
inline constexpr int kOrderForEachVendorCall[] = {2048, 256, 448};
inline constexpr int kSpareVendorEntries = 1 << 21;

// Cosine transforms, on an H200. A block serves several rounds of lines, to repay its tables.

inline constexpr int kLineBlockThreads = 256, kLineRealsAThread = 24;
inline constexpr int kLineBlocksAMultiprocessor = 24;

// Products. Small blocks keep copies in flight while other blocks multiply.

inline constexpr int kProductThreads = 64, kProductTileSide = 4;
inline constexpr int kProductEntriesABlock = 4096, kProductBytesABlock = 40 * 1024;
inline constexpr int kMostStagedProductBytes = 80 * 1024;

}  // namespace jaxkernels::tuning
