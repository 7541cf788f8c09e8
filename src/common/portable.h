// Marks code that the host, the device and every instruction set compile.
#pragma once

// Always inlined: the linker would merge out-of-line copies that were built for different
// instruction sets, and baseline code could then run AVX-512 instructions.
#ifdef __CUDACC__
#define HOTROW_INLINE __host__ __device__ __forceinline__
#else
#define HOTROW_INLINE [[gnu::always_inline]] inline
#endif
