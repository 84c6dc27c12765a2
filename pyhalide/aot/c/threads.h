#ifdef _OPENMP
int omp_get_max_threads(void);
__attribute__((weak)) int halide_get_num_threads(void); /* a program's own hooks may lack it */

INLINE int thread_count(void) {
  int count = halide_get_num_threads ? halide_get_num_threads() : 0;
  return count > 0 ? count : omp_get_max_threads();
}
#endif
