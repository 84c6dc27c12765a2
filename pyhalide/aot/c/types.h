#if !defined(HALIDE_HALIDERUNTIME_H) && !defined(PYHALIDE_TYPES)
#define PYHALIDE_TYPES
/* These have the layout and the names that they have in Halide. */

typedef enum halide_type_code_t {
  halide_type_int, halide_type_uint, halide_type_float, halide_type_handle, halide_type_bfloat
} halide_type_code_t;

/* A bool is an unsigned integer of one bit, and takes a byte. */
struct halide_type_t { uint8_t code, bits; uint16_t lanes; };

/* The stride counts elements. */
typedef struct halide_dimension_t {
  int32_t min, extent, stride;
  uint32_t flags;
} halide_dimension_t;

enum { halide_buffer_flag_host_dirty = 1, halide_buffer_flag_device_dirty = 2 };

/* `host` points to the element at the mins. If it is null, a call only gives this buffer the type
 * and the dimensions that a run needs. The members that concern a device can be 0. */
typedef struct halide_buffer_t {
  uint64_t device;
  const struct halide_device_interface_t *device_interface;
  uint8_t *host;
  uint64_t flags;
  struct halide_type_t type;
  int32_t dimensions;
  halide_dimension_t *dim;
  void *padding;
} halide_buffer_t;

enum halide_error_code_t {
  halide_error_code_success = 0,
  halide_error_code_generic_error = -1,
  halide_error_code_explicit_bounds_too_small = -2,
  halide_error_code_bad_type = -3,
  halide_error_code_access_out_of_bounds = -4,
  halide_error_code_buffer_allocation_too_large = -5,
  halide_error_code_buffer_extents_too_large = -6,
  halide_error_code_constraints_make_required_region_smaller = -7,
  halide_error_code_constraint_violated = -8,
  halide_error_code_param_too_small = -9,
  halide_error_code_param_too_large = -10,
  halide_error_code_out_of_memory = -11,
  halide_error_code_buffer_argument_is_null = -12,
  halide_error_code_unaligned_host_ptr = -24,
  halide_error_code_fold_factor_too_small = -26,
  halide_error_code_requirement_failed = -27,
  halide_error_code_buffer_extents_negative = -28,
  halide_error_code_specialize_fail = -31,
  halide_error_code_host_is_null = -34,
  halide_error_code_bad_dimensions = -43,
  halide_error_code_device_dirty_with_no_device_support = -44,
  halide_error_code_storage_bound_too_small = -45,
  halide_error_code_split_factor_not_positive = -46
};

enum halide_argument_kind_t {
  halide_argument_kind_input_scalar, halide_argument_kind_input_buffer,
  halide_argument_kind_output_buffer
};

struct halide_scalar_value_t {
  union {
    bool b; int8_t i8; int16_t i16; int32_t i32; int64_t i64;
    uint8_t u8; uint16_t u16; uint32_t u32; uint64_t u64; float f32; double f64; void *handle;
  } u;
};

/* A pointer is null if its value is not known. The estimates are a min and an extent in turn. */
struct halide_filter_argument_t {
  const char *name;
  int32_t kind, dimensions;
  struct halide_type_t type;
  const struct halide_scalar_value_t *scalar_def, *scalar_min, *scalar_max, *scalar_estimate;
  const int64_t *const *buffer_estimates;
};

struct halide_filter_metadata_t {
  int32_t version, num_arguments;
  const struct halide_filter_argument_t *arguments;
  const char *target, *name;
};

#ifdef __cplusplus
extern "C" {
#endif

/* The hooks, which any thread may call. A program may define these four itself... */
void *halide_malloc(void *user_context, size_t bytes);
void halide_free(void *user_context, void *memory);
void halide_error(void *user_context, const char *message);
void halide_print(void *user_context, const char *text);

/* ...or, while no pipeline runs, name a function for one to call. Each returns the last one. */
typedef void *(*halide_malloc_t)(void *user_context, size_t bytes);
typedef void (*halide_free_t)(void *user_context, void *memory);
typedef void (*halide_error_handler_t)(void *user_context, const char *message);
typedef void (*halide_print_t)(void *user_context, const char *text);
halide_malloc_t halide_set_custom_malloc(halide_malloc_t function);
halide_free_t halide_set_custom_free(halide_free_t function);
halide_error_handler_t halide_set_error_handler(halide_error_handler_t function);
halide_print_t halide_set_custom_print(halide_print_t function);

/* What they do until then, for a replacement to build on. */
void *halide_default_malloc(void *user_context, size_t bytes);
void halide_default_free(void *user_context, void *memory);
void halide_default_error(void *user_context, const char *message);
void halide_default_print(void *user_context, const char *text);

/* The threads of a parallel loop. 0 leaves that to HL_NUM_THREADS, or else to OpenMP. Setting it
 * returns the last count. */
int halide_get_num_threads(void);
int halide_set_num_threads(int count);

#ifdef __cplusplus
}
#endif
#endif
