// Macros that let one source serve every instruction set and CUDA.
#pragma once

// Code is compiled once for each instruction set, into an inline namespace of this name. Without
// it the linker could keep the AVX-512 copy of an inline function for every caller.
#ifndef JK_ISA
#define JK_ISA portable
#endif

#define JK_PRAGMA(text) _Pragma(#text)

// JK_UNROLL goes before a loop whose trip count is a constant once it has been inlined.
#if defined(__CUDACC__)
#define JK_INLINE __host__ __device__ __forceinline__
#define JK_OUTLINE __host__ __device__ inline
#elif defined(JK_NO_FORCED_INLINING)
#define JK_INLINE inline
#define JK_OUTLINE inline
#else
#define JK_INLINE inline __attribute__((always_inline))
#define JK_OUTLINE __attribute__((noinline))
#endif

#if defined(__CUDA_ARCH__)
#define JK_UNROLL JK_PRAGMA(unroll)
#elif defined(__CUDACC__) || defined(__clang__) || defined(JK_NO_FORCED_INLINING)
#define JK_UNROLL
#else
#define JK_UNROLL JK_PRAGMA(GCC unroll 16)
#endif
