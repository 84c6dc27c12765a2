/* Reads an image and weights from standard input, and writes their convolution, all as floats. */
#include <stdio.h>

#include "convolve.h"

static float image[1][64][64], weights[3][3][2], result[2][64][64];

/* This pipeline allocates only between its parallel loops, so the arena needs no lock. */
static _Alignas(64) char arena[80 << 10];
static size_t used;

static void *take(void *user_context, size_t bytes) {
  size_t start = used;
  used += (bytes + 63) / 64 * 64;
  return used <= sizeof arena ? arena + start : NULL;
}

static void keep(void *user_context, void *memory) {}

typedef halide_dimension_t Shape[3]; /* a min, an extent and a stride for each dimension */

static halide_buffer_t floats(void *host, Shape shape) {
  struct halide_type_t type = {halide_type_float, 32, 1};
  return (halide_buffer_t){.host = host, .type = type, .dimensions = 3, .dim = shape};
}

int main(void) {
  halide_buffer_t in = floats(image, (Shape){{0, 64, 1}, {0, 64, 64}, {0, 1, 4096}});
  halide_buffer_t taps = floats(weights, (Shape){{0, 2, 1}, {0, 3, 2}, {0, 3, 6}});
  halide_buffer_t out = floats(result, (Shape){{0, 64, 1}, {0, 64, 64}, {0, 2, 4096}});
  if (!fread(image, sizeof image, 1, stdin) || !fread(weights, sizeof weights, 1, stdin)) {
    fputs("The input is too short.\n", stderr);
    return 1;
  }
  halide_set_custom_malloc(take);
  halide_set_custom_free(keep);
  if (convolve(&in, &taps, &out) != halide_error_code_success) return 1;
  fprintf(stderr, "The workspace took %zu bytes.\n", used);
  return !fwrite(result, sizeof result, 1, stdout);
}
