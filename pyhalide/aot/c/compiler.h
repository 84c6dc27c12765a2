#if !defined(__GNUC__) || defined(__cplusplus) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "This file needs gcc or clang, compiling C for a little-endian machine."
#endif

#ifndef __clang__
/* Lanes of integers wrap, as they always do in clang. */
#pragma GCC optimize("wrapv")
#endif

#define UNUSED __attribute__((unused))
