/* Extern stages of one dimension, over int32 unless they say otherwise. */
#include <stdbool.h>
#include <stdint.h>

typedef struct { int32_t min, extent, stride, flags; } Dimension;
struct halide_buffer_t {
  uint64_t device;
  void *device_interface, *host;
  uint64_t flags;
  uint8_t code, bits;
  uint16_t lanes;
  int32_t dimensions;
  Dimension *dim;
  void *padding;
};
typedef struct halide_buffer_t Buffer;

#define CELL(type, b, x) ((type *)(b)->host)[((x) - (b)->dim->min) * (b)->dim->stride]
#define EACH(x, b) for (int x = (b)->dim->min; x < (b)->dim->min + (b)->dim->extent; x++)

int case_difference(Buffer *in, int32_t gap, Buffer *out) {
  if (!out->host) {
    in->dim->min = out->dim->min;
    in->dim->extent = out->dim->extent + gap;
    return 0;
  }
  EACH(x, out) CELL(int32_t, out, x) = CELL(int32_t, in, x + gap) - CELL(int32_t, in, x);
  return 0;
}

/* It asks for nothing, and relies on being given the whole of an input. */
int case_reverse(Buffer *image, Buffer *out) {
  if (!out->host) return 0;
  EACH(x, out) CELL(int32_t, out, x) = CELL(int32_t, image, image->dim->extent - 1 - x);
  return 0;
}

/* It fills whole groups of four. */
int case_groups(Buffer *out) {
  if (!out->host) {
    int stop = (out->dim->min + out->dim->extent + 3) & ~3;
    out->dim->min &= ~3;
    out->dim->extent = stop - out->dim->min;
    return 0;
  }
  if (out->dim->min % 4 || out->dim->extent % 4) return 1;
  EACH(x, out) CELL(int32_t, out, x) = x / 4;
  return 0;
}

/* From a Tuple of int32 and float to one of double and int32. */
int case_tuples(Buffer *a, Buffer *b, float scale, int8_t shift, bool flag, Buffer *c, Buffer *d) {
  if (!c->host) {
    *a->dim = *b->dim = *c->dim;
    return 0;
  }
  EACH(x, c) {
    CELL(double, c, x) = CELL(float, b, x) * scale;
    CELL(int32_t, d, x) = CELL(int32_t, a, x) + shift + flag;
  }
  return 0;
}

int case_status(int32_t of_query, int32_t of_call, Buffer *out) {
  return out->host ? of_call : of_query;
}

/* cases::twice(halide_buffer_t *, int, halide_buffer_t *), as C++ spells it. */
int _ZN5cases5twiceEP15halide_buffer_tiS1_(Buffer *in, int32_t gap, Buffer *out) {
  return case_difference(in, 2 * gap, out);
}
