// Enough of CUDA to run kernels as C++: one block at a time, with a thread for each of its own.
#include <math.h>
#include <pthread.h>
#include <string.h>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __popcll __builtin_popcountll

struct Id { unsigned x, y, z; };
static Id blockIdx;
static thread_local Id threadIdx;
static pthread_barrier_t barrier;
extern "C" { unsigned long long shared[6 << 10]; }

template <class To, class From> To as(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
#define __uint_as_float as<float, unsigned>
#define __float_as_uint as<unsigned, float>
#define __longlong_as_double as<double, long long>
#define __double_as_longlong as<long long, double>
#define __syncthreads() pthread_barrier_wait(&barrier)
#define atomicAdd __sync_fetch_and_add
#define atomicCAS __sync_val_compare_and_swap
static int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }

template <class... Types> void call(void (*kernel)(Types...), void **parameters) {
  struct InOrder { InOrder(void (*kernel)(Types...), Types... values) { kernel(values...); } };
  InOrder{kernel, *(Types *)*parameters++...};
}

template <auto kernel> void launch(unsigned *n, void **parameters) {
  static struct Start { Id id; void **parameters; pthread_t thread; } starts[1024];
  unsigned count = n[3] * n[4] * n[5];
  pthread_barrier_init(&barrier, 0, count);
  for (unsigned block = 0; block < n[0] * n[1] * n[2]; block++) {
    blockIdx = {block % n[0], block / n[0] % n[1], block / n[0] / n[1]};
    for (unsigned t = 0; t < count; t++) {
      starts[t] = {{t % n[3], t / n[3] % n[4], t / n[3] / n[4]}, parameters};
      pthread_create(&starts[t].thread, 0, [](void *start) -> void * {
        threadIdx = ((Start *)start)->id;
        call(kernel, ((Start *)start)->parameters);
        return 0;
      }, &starts[t]);
    }
    for (unsigned t = 0; t < count; t++) pthread_join(starts[t].thread, 0);
  }
}
#define LAUNCHER(k) extern "C" void launch_##k(unsigned *n, void **p) { launch<k>(n, p); }
