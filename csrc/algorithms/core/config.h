// What lets one source serve every instruction set and CUDA.
#pragma once

#include <cstddef>

// Set for nvcc, and for whatever else goes into a GPU's library.
#if defined(__CUDACC__) && !defined(JK_GPU)
#define JK_GPU
#endif

// Code is compiled once for each instruction set, into an inline namespace of this name. Without
// it the linker could keep the AVX-512 copy of an inline function for every caller.
#if defined(JK_GPU)
#define JK_ISA gpu
#elif !defined(JK_ISA)
#define JK_ISA portable
#endif

#define JK_PRAGMA(text) _Pragma(#text)

// Only within one function does nvcc see that a pointer is to shared memory, so it inlines all.
#if defined(__CUDACC__)
#define JK_INLINE __host__ __device__ __forceinline__
#define JK_OUTLINE JK_INLINE
#elif defined(JK_NO_FORCED_INLINING)
#define JK_INLINE inline
#define JK_OUTLINE inline
#else
#define JK_INLINE inline __attribute__((always_inline))
#define JK_OUTLINE __attribute__((noinline))
#endif

// Goes after the parameters of a lambda in a hot loop.
#ifdef JK_NO_FORCED_INLINING
#define JK_LAMBDA
#else
#define JK_LAMBDA __attribute__((always_inline))
#endif

// JK_UNROLL goes before a loop whose trip count is a constant once it has been inlined, and
// JK_ROLLED before one that is too short or too rare for nvcc to unroll.
#if defined(__CUDA_ARCH__)
#define JK_UNROLL JK_PRAGMA(unroll)
#define JK_ROLLED JK_PRAGMA(unroll 1)
#elif defined(__CUDACC__) || defined(__clang__) || defined(JK_NO_FORCED_INLINING)
#define JK_UNROLL
#define JK_ROLLED
#else
#define JK_UNROLL JK_PRAGMA(GCC unroll 16)
#define JK_ROLLED
#endif

namespace jaxkernels::inline JK_ISA {

// Index is a distance within one member. On a GPU, 32 bits are much cheaper.
#ifdef JK_GPU
inline constexpr bool kOnGpu = true;
using Index = int;
#else
inline constexpr bool kOnGpu = false;
using Index = ptrdiff_t;
#endif

}  // namespace jaxkernels::inline JK_ISA
