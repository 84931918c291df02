#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "this file needs exact arithmetic, with NaN and infinities: add -fno-fast-math"
#endif

// Formulas round after each operation, as they do in the runtime. The arena holds many types in
// turn. Clang needs neither setting: it contracts only within an expression, and steps are not
// inlined.
#ifndef __clang__
#pragma GCC optimize("fp-contract=off", "no-strict-aliasing")
#endif
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-local-typedefs"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define TENON_INLINED __attribute__((always_inline))
#define TENON_HELPER TENON_INLINED inline
#define TENON_STEP __attribute__((noinline))
#define TENON_UNROLLED _Pragma("GCC unroll 32")

// Has the assembler take a file in, as read-only data that no other library sees.
#if defined(__APPLE__)
#define TENON_DATA_SECTION(symbol) ".pushsection __TEXT,__const\n.private_extern " symbol "\n"
#else
#define TENON_DATA_SECTION(symbol) ".pushsection .rodata\n.hidden " symbol "\n"
#endif
#define TENON_INCLUDE_BYTES(symbol, file)                                                      \
  asm(TENON_DATA_SECTION(symbol) ".globl " symbol "\n.balign 64\n" symbol ":\n.incbin \"" file \
                                 "\"\n.popsection")
