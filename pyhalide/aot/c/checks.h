/* One call of the pipeline. `status` is the code of its first failure, on any thread. */
typedef struct { void *user_context; int status; } Context;

#define TRY(call) do { int status = call; if (UNLIKELY(status)) return status; } while (0)
#define TYPE(kind, bits) ((struct halide_type_t){halide_type_##kind, bits, 1})

INLINE int status_of(Context *context) {
  return __atomic_load_n(&context->status, __ATOMIC_RELAXED);
}

OUTLINE void report(Context *context, halide_print_t hook, const char *format, va_list values) {
  va_list again;
  va_copy(again, values);
  char text[__builtin_vsnprintf(NULL, 0, format, values) + 1];
  __builtin_vsnprintf(text, sizeof text, format, again);
  va_end(again);
  hook(context->user_context, text);
}

OUTLINE __attribute__((format(printf, 2, 3)))
void print_line(Context *context, const char *format, ...) {
  va_list values;
  va_start(values, format);
  report(context, halide_print, format, values);
  va_end(values);
}

/* Only the first failure of a call reaches the error handler. */
OUTLINE __attribute__((cold, format(printf, 3, 4)))
int fail(Context *context, int code, const char *format, ...) {
  int first = 0;
  if (!__atomic_compare_exchange_n(&context->status, &first, code, 0, __ATOMIC_RELAXED,
                                   __ATOMIC_RELAXED))
    return first;
  va_list values;
  va_start(values, format);
  report(context, halide_error, format, values);
  va_end(values);
  return code;
}

OUTLINE __attribute__((cold))
int fail_outside(Context *context, const char *subject, const char *reader, int dimension,
                 i64 low, i64 high, i64 first, i64 last) {
  bool is_before = low < first;
  return fail(context, halide_error_code_access_out_of_bounds,
              "%s is accessed at %lld, which is %s (%lld) in dimension %d.\n"
              "%s accesses %lld to %lld there, and the buffer holds %lld to %lld.",
              subject, is_before ? low : high, is_before ? "before the min" : "beyond the max",
              is_before ? first : last, dimension, reader, low, high, first, last);
}

INLINE bool is_query(const halide_buffer_t *buffer) { return !buffer->host && !buffer->device; }

/* What even a bounds query needs of a buffer. */
OUTLINE int check_shape(Context *context, const halide_buffer_t *buffer, const char *subject,
                        int dimensions) {
  if (!buffer)
    return fail(context, halide_error_code_buffer_argument_is_null, "%s is null.", subject);
  if (buffer->dimensions != dimensions)
    return fail(context, halide_error_code_bad_dimensions,
                "%s requires a buffer of exactly %d dimensions, but the buffer passed in has %d "
                "dimensions.", subject, dimensions, (int)buffer->dimensions);
  for (int d = 0; d < dimensions; d++) {
    i64 first = buffer->dim[d].min, extent = buffer->dim[d].extent;
    if (extent < 0)
      return fail(context, halide_error_code_buffer_extents_negative,
                  "The extents of %s are negative: dimension %d has %lld.", subject, d, extent);
    if (first + extent - 1 > INT32_MAX)
      return fail(context, halide_error_code_buffer_extents_too_large,
                  "%s ends at %lld in dimension %d, which does not fit int32.", subject,
                  first + extent - 1, d);
  }
  return 0;
}

/* What a run needs of it. `limit` is the most elements that it may span. */
OUTLINE int check_cells(Context *context, const halide_buffer_t *buffer, const char *subject,
                        struct halide_type_t type, int alignment, i64 limit) {
  static const char *const kinds[] = {"int", "uint", "float", "handle", "bfloat"};
  struct halide_type_t given = buffer->type;
  if (given.code != type.code || given.bits != type.bits)
    return fail(context, halide_error_code_bad_type,
                "%s has type %s%d but type of the buffer passed in is %s%d.", subject,
                kinds[type.code], type.bits,
                given.code <= halide_type_bfloat ? kinds[given.code] : "unknown", given.bits);
  if (given.lanes != 1)
    return fail(context, halide_error_code_bad_type, "The type of %s has %d lanes. It must have 1.",
                subject, given.lanes);
  double count = 1;
  for (int d = 0; d < buffer->dimensions; d++) {
    i64 span = (i64)buffer->dim[d].extent * buffer->dim[d].stride;
    if (span > limit || -span > limit)
      return fail(context, halide_error_code_buffer_allocation_too_large,
                  "Total allocation for %s is %lld elements, which exceeds the maximum size of "
                  "%lld.", subject, span < 0 ? -span : span, limit);
    count *= buffer->dim[d].extent;
  }
  if (count > limit)
    return fail(context, halide_error_code_buffer_extents_too_large,
                "Product of extents for %s is %.0f, which exceeds the maximum size of %lld.",
                subject, count, limit);
  if (buffer->flags & halide_buffer_flag_device_dirty)
    return fail(context, halide_error_code_device_dirty_with_no_device_support,
                "%s is dirty on a device, and this pipeline runs on the host.", subject);
  if (!buffer->host)
    return fail(context, halide_error_code_host_is_null, "The host pointer of %s is null.",
                subject);
  if ((uintptr_t)buffer->host % alignment)
    return fail(context, halide_error_code_unaligned_host_ptr,
                "The host pointer of %s is not aligned to a %d bytes boundary.", subject,
                alignment);
  return 0;
}

OUTLINE int check_same_region(Context *context, const halide_buffer_t *buffer, const char *subject,
                              const halide_buffer_t *first) {
  for (int d = 0; d < buffer->dimensions; d++)
    if (buffer->dim[d].min != first->dim[d].min || buffer->dim[d].extent != first->dim[d].extent)
      return fail(context, halide_error_code_constraint_violated,
                  "Constraint violated: in dimension %d, %s covers another region than the first "
                  "buffer of its Tuple.", d, subject);
  return 0;
}
