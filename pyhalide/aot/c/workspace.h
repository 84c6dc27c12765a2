/* Memory for a Func. It is released after its last use, or else where its scope is left. */
typedef struct { Context *context; void *cells; } Workspace;
#define WORKSPACE __attribute__((cleanup(release))) Workspace

OUTLINE __attribute__((malloc))
void *allocate(Context *context, const char *func, i64 count, i64 size) {
  u64 bytes = count ? count * size : 1;
  void *cells = bytes == (size_t)bytes ? halide_malloc(context->user_context, bytes) : NULL;
  if (!cells)
    fail(context, halide_error_code_out_of_memory,
         "Out of memory: could not allocate %llu bytes for %s.", bytes, func);
  return cells;
}

INLINE void release(Workspace *workspace) {
  if (workspace->cells) halide_free(workspace->context->user_context, workspace->cells);
  workspace->cells = NULL;
}
