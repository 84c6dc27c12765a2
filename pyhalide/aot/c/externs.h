#define TEXT_OF(words) #words
#define EXPANDED_TEXT_OF(words) TEXT_OF(words)
#define SYMBOL(name) __asm__(EXPANDED_TEXT_OF(__USER_LABEL_PREFIX__) name)

typedef union { i64 integer; f64 real; } Slot;

/* A region of one component of a Func or an input. In a bounds query it has no `host`. */
typedef struct {
  void *host;
  struct halide_type_t type;
  int dimensions;
  halide_dimension_t dim[MOST_DIMENSIONS];
} Crop;

/* An extern stage. Of its `count` buffers, the last `outputs` are those that it fills. */
typedef struct {
  const char *name;
  int (*call)(Context *context, const Slot *scalars, halide_buffer_t *buffers);
  int count, outputs;
} Stage;

INLINE bool is_empty(const Crop *crop) {
  for (int d = 0; d < crop->dimensions; d++)
    if (crop->dim[d].extent <= 0) return true;
  return false;
}

/* Makes `crop` cover `other` too. */
OUTLINE void include(Crop *crop, const Crop *other) {
  if (is_empty(other)) return;
  bool was_empty = is_empty(crop);
  for (int d = 0; d < crop->dimensions; d++) {
    halide_dimension_t a = was_empty ? other->dim[d] : crop->dim[d], b = other->dim[d];
    i64 stop_of_a = (i64)a.min + a.extent, stop_of_b = (i64)b.min + b.extent;
    crop->dim[d].min = a.min < b.min ? a.min : b.min;
    crop->dim[d].extent = (stop_of_a > stop_of_b ? stop_of_a : stop_of_b) - crop->dim[d].min;
  }
}

OUTLINE int call_stage(Context *context, const Stage *stage, const Slot *scalars, Crop *crops) {
  halide_buffer_t buffers[stage->count];
  for (int k = 0; k < stage->count; k++)
    buffers[k] = (halide_buffer_t){.host = crops[k].host, .type = crops[k].type,
                                   .dimensions = crops[k].dimensions, .dim = crops[k].dim};
  const char *kind = crops[stage->count - 1].host ? "Call" : "Bounds inference call";
  int code = stage->call(context, scalars, buffers);
  if (!code) return 0;
  return fail(context, code, "%s to external stage %s returned non-zero value: %d", kind,
              stage->name, code);
}

/* A bounds query. `region` gets all that is asked for in `count` of the buffers, from `first`. */
OUTLINE int ask_stage(Context *context, const Stage *stage, const Slot *scalars, Crop *blanks,
                      int first, int count, Crop *region) {
  *region = blanks[first];
  TRY(call_stage(context, stage, scalars, blanks));
  for (int k = first; k < first + count; k++) include(region, blanks + k);
  return 0;
}

/* The first or last coordinate that a stage reads of an argument; 0 and -1 if it reads nothing. */
OUTLINE int find_need(Context *context, const Stage *stage, const Slot *scalars, Crop *blanks,
                      int first, int count, int d, bool is_last, i64 *answer) {
  *answer = -is_last;
  if (is_empty(blanks + stage->count - 1)) return 0;
  Crop region;
  TRY(ask_stage(context, stage, scalars, blanks, first, count, &region));
  if (!is_empty(&region)) *answer = (i64)region.dim[d].min + is_last * (region.dim[d].extent - 1);
  return 0;
}

/* Copies the cells of `to`, in the dimensions up to `d`. */
OUTLINE void copy_cells(const Crop *to, char *place, const Crop *from, char *origin, int d) {
  i64 size = (to->type.bits + 7) / 8;
  if (d < 0) {
    __builtin_memcpy(place, origin, size);
    return;
  }
  halide_dimension_t a = to->dim[d], b = from->dim[d];
  for (i64 i = 0; i < a.extent; i++)
    copy_cells(to, place + i * a.stride * size, from,
               origin + (i + a.min - b.min) * b.stride * size, d - 1);
}

/* A stage that wants to fill more than is needed fills a workspace, and its part is copied. */
OUTLINE int compute_stage(Context *context, const Stage *stage, const Slot *scalars, Crop *blanks,
                          Crop *crops) {
  int first = stage->count - stage->outputs;
  Crop wider, wanted[stage->outputs];
  TRY(ask_stage(context, stage, scalars, blanks, first, stage->outputs, &wider));
  i64 count = 1;
  bool is_wider = false;
  for (int d = 0; d < wider.dimensions; d++) {
    is_wider |= wider.dim[d].extent != crops[first].dim[d].extent;
    wider.dim[d].stride = count;
    count *= wider.dim[d].extent;
    if (is_wider && count > INT32_MAX)
      return fail(context, halide_error_code_buffer_allocation_too_large,
                  "The region that %s asks to fill exceeds the maximum size.", stage->name);
  }
  if (!is_wider) return call_stage(context, stage, scalars, crops);
  count = (count + 15) / 16 * 16; /* keeps each component aligned as the allocator did the first */
  u64 *cells = allocate(context, stage->name, count * stage->outputs, sizeof(u64));
  if (!cells) return halide_error_code_out_of_memory;
  WORKSPACE workspace UNUSED = {context, cells};
  for (int k = 0; k < stage->outputs; k++) {
    wanted[k] = crops[first + k];
    crops[first + k] = wider;
    crops[first + k].type = wanted[k].type;
    crops[first + k].host = cells + k * count;
  }
  TRY(call_stage(context, stage, scalars, crops));
  for (int k = 0; k < stage->outputs; k++)
    copy_cells(wanted + k, wanted[k].host, &wider, crops[first + k].host, wider.dimensions - 1);
  return 0;
}
