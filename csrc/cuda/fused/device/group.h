// What every generated kernel includes. NVRTC compiles this folder, with all functions on the
// device.
//
// A *worker* is a warp of the grid, and a *group* the kWidth consecutive members that it has in
// hand. Lane i belongs to member i % kWidth, so with fewer than 32 each has a *team*. Control flow
// is the same in all lanes of a warp.
#pragma once

namespace jaxkernels::fused {

// Generated code holds integers unsigned, so that they wrap, and casts where the sign matters.
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

inline constexpr int kLanes = 32;
inline constexpr int kMostWarpsInBlock = 4;
inline constexpr u32 kAllLanes = 0xffffffff;

// Loops over an array of up to this many entries are unrolled, so that it can stay in registers.
inline constexpr int kMostInRegisters = 160;

__forceinline__ u32 Lane() { return threadIdx.x % kLanes; }
__forceinline__ u32 Worker() { return (blockIdx.x * blockDim.x + threadIdx.x) / kLanes; }
__forceinline__ u32 Workers() { return gridDim.x * blockDim.x / kLanes; }
__forceinline__ bool AnyLane(bool flag) { return __any_sync(kAllLanes, flag); }

template <class T, class Usual>
__forceinline__ T Choose(bool flag, T yes, Usual no) {
  return flag ? yes : no;
}

// Spare lanes repeat the last member.
template <u32 kMembers, int kWidth = kLanes>
__forceinline__ u32 MemberIn(u32 group, u32 lane) {
  const u32 member = group * kWidth + lane;
  return kMembers % kWidth == 0 || member < kMembers ? member : kMembers - 1;
}

// One member's array in memory, where each entry has the group's members side by side.
template <class T, int kWidth>
struct Interleaved {
  T* first;

  __forceinline__ T& operator[](i64 index) const { return first[index * kWidth]; }
  __forceinline__ Interleaved operator+(i64 index) const { return {first + index * kWidth}; }
};

// The array that starts `offset` bytes into each member's share of a group's `slot`.
template <class T, int kWidth>
__forceinline__ Interleaved<T, kWidth> InSlot(u8* slot, i64 offset) {
  return {reinterpret_cast<T*>(slot + offset * kWidth) + Lane() % kWidth};
}

// A number that the warp keeps in shared memory. The compiler must not keep it in a register too.
template <class T>
__forceinline__ volatile T& Parked(u8* common, int offset) {
  return *reinterpret_cast<volatile T*>(common + offset);
}

// The first kThreads lanes ask for the cache lines of kCount entries.
template <int kCount, int kThreads, class T>
__forceinline__ void Prefetch(const T* first) {
#ifdef __CUDA_ARCH__
  constexpr u32 kLine = 128, kBytes = kCount * sizeof(T);
#pragma unroll 4
  for (u32 start = 0; start < kBytes; start += kThreads * kLine) {
    if (const u32 offset = start + Lane() * kLine; offset < kBytes) {
      asm volatile("prefetch.global.L1 [%0];" ::"l"(reinterpret_cast<const u8*>(first) + offset));
    }
  }
#endif
}

template <int kCount, int kThreads, class T, int kWidth>
__forceinline__ void Prefetch(Interleaved<T, kWidth> array) {
  Prefetch<kCount * kWidth, kThreads>(array.first - Lane() % kWidth);
}

}  // namespace jaxkernels::fused
