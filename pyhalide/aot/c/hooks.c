/* The default hooks. They are weak, so all the pipelines in a program share one set of them. */
#include <stdio.h>
#include <stdlib.h>

#define WEAK __attribute__((weak))

void *aligned_alloc(size_t alignment, size_t bytes); /* -std=c99 hides it */

/* Code that Halide built may call this too. That needs the alignment, and reads past the end. */
WEAK void *halide_default_malloc(void *user_context, size_t bytes) {
  (void)user_context;
  return bytes > SIZE_MAX - 256 ? NULL : aligned_alloc(128, bytes / 128 * 128 + 256);
}

WEAK void halide_default_free(void *user_context, void *memory) {
  (void)user_context;
  free(memory);
}

WEAK void halide_default_error(void *user_context, const char *message) {
  (void)user_context;
  fprintf(stderr, "Error: %s\n", message);
}

WEAK void halide_default_print(void *user_context, const char *text) {
  (void)user_context;
  fputs(text, stdout);
}

#define HOOK(Type, setter, variable, initial) \
  static Type variable = initial; \
  WEAK Type setter(Type function) { Type last = variable; variable = function; return last; }

HOOK(halide_malloc_t, halide_set_custom_malloc, malloc_hook, halide_default_malloc)
HOOK(halide_free_t, halide_set_custom_free, free_hook, halide_default_free)
HOOK(halide_error_handler_t, halide_set_error_handler, error_hook, halide_default_error)
HOOK(halide_print_t, halide_set_custom_print, print_hook, halide_default_print)

WEAK void *halide_malloc(void *user_context, size_t bytes) {
  return malloc_hook(user_context, bytes);
}
WEAK void halide_free(void *user_context, void *memory) { free_hook(user_context, memory); }
WEAK void halide_error(void *user_context, const char *text) { error_hook(user_context, text); }
WEAK void halide_print(void *user_context, const char *text) { print_hook(user_context, text); }

static int chosen_threads;

WEAK int halide_get_num_threads(void) {
  int chosen = __atomic_load_n(&chosen_threads, __ATOMIC_RELAXED);
  if (chosen > 0) return chosen;
  const char *setting = getenv("HL_NUM_THREADS");
  long count = setting ? strtol(setting, NULL, 10) : 0;
  return count < 0 ? 0 : count < 256 ? (int)count : 256;
}

WEAK int halide_set_num_threads(int count) {
  int last = halide_get_num_threads();
  if (count < 0) halide_error(NULL, "halide_set_num_threads: the count must be 0 or more.");
  else __atomic_store_n(&chosen_threads, count < 256 ? count : 256, __ATOMIC_RELAXED);
  return last;
}
