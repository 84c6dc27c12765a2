/* Calls the functions that test_ahead_of_time.py compiles, knowing only Halide's own header. */
#include <stdio.h>
#include <stdlib.h>

#include "HalideRuntime.h"

int scale(halide_buffer_t *image, float gain, halide_buffer_t *sums, halide_buffer_t *bytes);
int scale_argv(void **arguments);
const struct halide_filter_metadata_t *scale_metadata(void);
int picky(int32_t most, int32_t bound, bool fails, int32_t factor, int32_t reach, int32_t room,
          halide_buffer_t *out);

static int errors, allocations, releases, is_full;

static void on_error(void *context, const char *message) { errors++; }
static void on_print(void *context, const char *text) { printf("printed: %s", text); }
static void on_free(void *context, void *memory) { releases++, free(memory); }
static void *on_malloc(void *context, size_t bytes) {
  return is_full ? NULL : (allocations++, aligned_alloc(128, bytes / 128 * 128 + 256));
}

static _Alignas(64) uint8_t pixels[2][8] = {{1, 2, 3, 4, 5, 6}, {10, 20, 30, 40, 50, 60}};
static float sums[2][5];
static uint8_t bytes[2][5];
static halide_dimension_t dim[3][2];
static halide_buffer_t image, first, second;

static halide_buffer_t buffer(void *host, int code, int bits, halide_dimension_t *dim, int width,
                              int stride) {
  dim[0] = (halide_dimension_t){0, width, 1}, dim[1] = (halide_dimension_t){0, 2, stride};
  return (halide_buffer_t){.host = host, .type = {code, bits, 1}, .dimensions = 2, .dim = dim};
}

static void reset(void) {
  image = buffer(pixels, halide_type_uint, 8, dim[0], 6, 8);
  first = buffer(sums, halide_type_float, 32, dim[1], 5, 5);
  second = buffer(bytes, halide_type_uint, 8, dim[2], 5, 5);
  errors = is_full = 0;
}

static void report(const char *what, int code) {
  printf("%s: %d, %d reported, %d leaked\n", what, code, errors, allocations - releases);
  reset();
}

static void show(const char *what, halide_buffer_t *b) {
  printf("%s: type %d.%d", what, b->type.code, b->type.bits);
  for (int d = 0; d < 2; d++) printf(" (%d %d %d)", b->dim[d].min, b->dim[d].extent, b->dim[d].stride);
  puts("");
}

#define TRY(what, change) (change, report(what, scale(&image, 1, &first, &second)))

static void run(void) {
  float gain = 0.5f;
  report("run", scale_argv((void *[]){&image, &gain, &first, &second}));
  printf("values: %g %g %g, %d %d\n", sums[0][0], sums[0][4], sums[1][4], bytes[0][0], bytes[1][4]);
  printf("allocations: %d\n", allocations);
}

static void ask(void) {
  image.host = NULL, image.type.bits = 64, dim[1][0].min = dim[2][0].min = -3;
  int code = scale(&image, 1, &first, &second);
  show("image", &image), show("untouched", &first), report("input query", code);
  image.host = first.host = second.host = NULL, dim[1][0].extent = dim[2][0].extent = 2;
  code = scale(&image, 1, &first, &second);
  show("image", &image), show("second", &second), report("whole query", code);
  TRY("query against a constraint", (image.host = NULL, dim[1][1].min = dim[2][1].min = -1));
}

static void misuse(void) {
  report("null", scale(NULL, 1, &first, &second));
  report("low gain", scale(&image, -1, &first, &second));
  report("high gain", scale(&image, 9, &first, &second));
  TRY("type", second.type.bits = 16);
  TRY("dimensions", image.dimensions = 1);
  TRY("small input", dim[0][0].extent = 5);
  TRY("narrower than a vector", dim[1][0].extent = dim[2][0].extent = 3);
  TRY("negative extent", dim[1][1].extent = dim[2][1].extent = -1);
  TRY("stride", dim[0][0].stride = 2);
  TRY("min", (dim[0][1].min = -1, dim[0][1].extent = 3));
  TRY("tuple", dim[2][0].extent = 6);
  TRY("alignment", image.host++);
  TRY("huge stride", dim[0][1].stride = 1 << 30);
  TRY("huge extents", (dim[0][0].extent = dim[0][1].extent = 1 << 16));
  TRY("on a device", (image.device = 1, image.host = NULL));
  TRY("dirty", image.flags = halide_buffer_flag_device_dirty);
  TRY("no memory", is_full = 1);
}

static void be_picky(void) {
  int32_t cells[8];
  halide_buffer_t out = buffer(cells, halide_type_int, 32, (halide_dimension_t[2]){{0}}, 8, 0);
  out.dimensions = 1;
  report("picky", picky(99, 16, false, 2, 1, 16, &out));
  report("require", picky(5, 16, false, 2, 1, 16, &out));
  report("bound", picky(99, 4, false, 2, 1, 16, &out));
  report("specialize_fail", picky(99, 16, true, 2, 1, 16, &out));
  report("factor", picky(99, 16, false, 0, 1, 16, &out));
  report("fold", picky(99, 16, false, 2, 5, 16, &out));
  report("bound_storage", picky(99, 16, false, 2, 1, 4, &out));
}

static void describe(void) {
  const struct halide_filter_metadata_t *metadata = scale_metadata();
  const struct halide_filter_argument_t *each = metadata->arguments;
  printf("%s, version %d:", metadata->name, metadata->version);
  for (int k = 0; k < metadata->num_arguments; k++)
    printf(" %s/%d/%d/%d.%d", each[k].name, each[k].kind, each[k].dimensions, each[k].type.code,
           each[k].type.bits);
  printf("\ngain from %g to %g, width about %d\n", each[1].scalar_min->u.f32,
         each[1].scalar_max->u.f32, (int)*each[0].buffer_estimates[1]);
}

int main(void) {
  halide_set_error_handler(on_error), halide_set_custom_print(on_print);
  halide_set_custom_malloc(on_malloc), halide_set_custom_free(on_free);
  reset(), run(), ask(), misuse(), be_picky(), describe();
  return 0;
}
