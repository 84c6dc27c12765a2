/* The default hooks. They are weak, so all the pipelines in a program share one set of them. */
#include <stdio.h>
#include <stdlib.h>

/* Code that Halide built may call this too. That needs the alignment, and reads past the end. */
static void *default_malloc(void *user_context, size_t bytes) {
  (void)user_context;
  return bytes > SIZE_MAX - 256 ? NULL : aligned_alloc(128, bytes / 128 * 128 + 256);
}

static void default_free(void *user_context, void *memory) {
  (void)user_context;
  free(memory);
}

static void default_error(void *user_context, const char *message) {
  (void)user_context;
  fprintf(stderr, "Error: %s\n", message);
}

static void default_print(void *user_context, const char *text) {
  (void)user_context;
  fputs(text, stdout);
}

#define WEAK __attribute__((weak))
#define HOOK(Type, setter, variable, initial) \
  static Type variable = initial; \
  WEAK Type setter(Type function) { Type last = variable; variable = function; return last; }

HOOK(halide_malloc_t, halide_set_custom_malloc, malloc_hook, default_malloc)
HOOK(halide_free_t, halide_set_custom_free, free_hook, default_free)
HOOK(halide_error_handler_t, halide_set_error_handler, error_hook, default_error)
HOOK(halide_print_t, halide_set_custom_print, print_hook, default_print)

WEAK void *halide_malloc(void *user_context, size_t bytes) {
  return malloc_hook(user_context, bytes);
}
WEAK void halide_free(void *user_context, void *memory) { free_hook(user_context, memory); }
WEAK void halide_error(void *user_context, const char *text) { error_hook(user_context, text); }
WEAK void halide_print(void *user_context, const char *text) { print_hook(user_context, text); }
