/* Loads a compiled pipeline, asks it a bounds query, and then runs it.
 *
 * Standard input has each argument. A scalar is 8 bytes. A buffer is its dimensions, its size in
 * bytes, the offset of `host`, and those bytes. Standard output gets the dimensions that the query
 * gave each buffer, and then the bytes of each output. Every allocation has its exact size.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "types.h"

void *halide_malloc(void *user_context, size_t bytes) { return memset(malloc(bytes), 0xa5, bytes); }
void halide_free(void *user_context, void *memory) { free(memory); }
void halide_error(void *user_context, const char *message) { fprintf(stderr, "%s\n", message); }
void halide_print(void *user_context, const char *text) { fputs(text, stderr); }

/* The extern stage of generated programs, whose other dimensions are those after `d`. */
static void smear_part(halide_buffer_t *in, uint32_t *from, halide_buffer_t *out, uint32_t *to, int d) {
  halide_dimension_t read = in->dim[d], written = out->dim[d];
  for (int i = 0; i < written.extent; i++) {
    uint32_t *a = from + (written.min + i - read.min) * read.stride, *b = to + i * written.stride;
    if (d) smear_part(in, a, out, b, d - 1);
    else *b = a[read.stride] * 3 + a[0] + (uint32_t)(written.min + i);
  }
}

int smear(halide_buffer_t *in, halide_buffer_t *out) {
  if (out->host) {
    smear_part(in, (uint32_t *)in->host, out, (uint32_t *)out->host, out->dimensions - 1);
  } else {
    memcpy(in->dim, out->dim, out->dimensions * sizeof *out->dim);
    in->dim[0].extent++;
  }
  return 0;
}

static void *take(size_t bytes) {
  void *memory = malloc(bytes);
  if (!memory || fread(memory, 1, bytes, stdin) != bytes) abort();
  return memory;
}

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
  const struct halide_filter_metadata_t *(*describe)(void) = dlsym(library, "pipeline_metadata");
  int (*call)(void **) = dlsym(library, "pipeline_argv"), count = describe()->num_arguments;
  const struct halide_filter_argument_t *wanted = describe()->arguments;

  halide_buffer_t buffers[count], queries[count];
  void *to_run[count], *to_ask[count], *blocks[count];
  int64_t *places[count];
  for (int k = 0; k < count; k++) {
    if (wanted[k].kind == halide_argument_kind_input_scalar) {
      to_run[k] = to_ask[k] = blocks[k] = take(8);
      continue;
    }
    size_t size = wanted[k].dimensions * sizeof(halide_dimension_t);
    buffers[k] = (halide_buffer_t){.dimensions = wanted[k].dimensions, .dim = take(size)};
    queries[k] = buffers[k];
    queries[k].dim = memcpy(malloc(size), buffers[k].dim, size);
    places[k] = take(16);
    blocks[k] = take(places[k][0]);
    buffers[k].host = (uint8_t *)blocks[k] + places[k][1];
    to_run[k] = buffers + k, to_ask[k] = queries + k;
  }
  if (call(to_ask)) exit(1);
  for (int k = 0; k < count; k++) {
    if (wanted[k].kind == halide_argument_kind_input_scalar) continue;
    fwrite(queries[k].dim, sizeof(halide_dimension_t), queries[k].dimensions, stdout);
    buffers[k].type = queries[k].type;
  }
  if (call(to_run)) exit(1);
  for (int k = 0; k < count; k++) {
    if (wanted[k].kind == halide_argument_kind_output_buffer)
      fwrite(blocks[k], 1, places[k][0], stdout);
    if (wanted[k].kind != halide_argument_kind_input_scalar)
      free(buffers[k].dim), free(queries[k].dim), free(places[k]);
    free(blocks[k]);
  }
  return 0;
}
