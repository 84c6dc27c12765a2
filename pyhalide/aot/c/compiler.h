#if !defined(__GNUC__) || defined(__cplusplus) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "This file needs gcc or clang, compiling C for a little-endian machine."
#endif

#ifndef __clang__
/* Lanes of integers wrap, as they always do in clang. */
#pragma GCC optimize("wrapv")
#endif

/* A pipeline may compare what is always equal, and may count from before the start of an array to
 * the cells that it reads. */
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Warray-bounds"
#ifndef __clang__
/* The interior of a loop may have no iterations, and then its indices need make no sense. */
#pragma GCC diagnostic ignored "-Waggressive-loop-optimizations"
#elif __clang_major__ >= 14
/* Both sides of a condition are always evaluated. */
#pragma clang diagnostic ignored "-Wbitwise-instead-of-logical"
#endif
/* i8 is char only where that is signed. */
#pragma GCC diagnostic ignored "-Wchar-subscripts"

#define UNUSED __attribute__((unused))
