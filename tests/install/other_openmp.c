/* Stands for any other library that has OpenMP threads of its own. */

int count_threads(void) {
  int count = 0;
#pragma omp parallel num_threads(3) reduction(+ : count)
  count += 1;
  return count;
}
