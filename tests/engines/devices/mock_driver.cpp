// A CUDA driver with one device, for NVIDIA's bindings to load. It checks how it is called, and runs
// the kernels as C++ from the library that MOCK_KERNELS names.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <string>

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500 };
static std::map<char *, size_t> blocks;
static thread_local int depth;
#define IN_CONTEXT if (depth != 1) return INVALID_CONTEXT

static bool holds(char *block, size_t size) { return blocks.count(block) && size <= blocks[block]; }

extern "C" {
int cuInit(unsigned flags) { return flags ? INVALID_VALUE : getenv("MOCK_HAS_NO_DEVICE") ? NO_DEVICE : OK; }
int cuDriverGetVersion(int *version) { *version = 13000; return OK; }
int cuGetExportTable(void **, void *) { return NOT_FOUND; }  // NVRTC asks, for a cache of its own
int cuDeviceGetCount(int *count) { *count = 1; return OK; }
int cuDeviceGet(int *device, int number) { *device = 0; return number ? INVALID_VALUE : OK; }
int cuDeviceGetName(char *name, int size, int) { strncpy(name, "Mock", size); return OK; }
int cuDeviceTotalMem(size_t *size, int) { *size = 1 << 30; return OK; }
int cuDeviceGetAttribute(int *value, int kind, int) { *value = kind == 75 ? 8 : 6; return OK; }
int cuDevicePrimaryCtxRetain(void **context, int) { *context = &blocks; return OK; }
int cuCtxPushCurrent(void *context) { depth++; return context == &blocks ? OK : INVALID_CONTEXT; }
int cuCtxPopCurrent(void **context) { depth--; *context = &blocks; return OK; }
int cuStreamSynchronize(void *) { IN_CONTEXT; return OK; }
int cuMemAlloc(char **block, size_t size) {
  IN_CONTEXT;
  if (size > 1 << 20) return OUT_OF_MEMORY;
  blocks[*block = (char *)memset(malloc(size), 0x5b, size)] = size;
  return size ? OK : INVALID_VALUE;
}
int cuMemFree(char *block) { IN_CONTEXT; return blocks.erase(block) ? OK : INVALID_VALUE; }
int cuMemcpyHtoD(char *to, const void *from, size_t size) {
  IN_CONTEXT;
  return holds(to, size) && memcpy(to, from, size) ? OK : INVALID_VALUE;
}
int cuMemcpyDtoH(void *to, char *from, size_t size) {
  IN_CONTEXT;
  return holds(from, size) && memcpy(to, from, size) ? OK : INVALID_VALUE;
}
int cuModuleLoadData(void **module, const char *image) {
  IN_CONTEXT;
  *module = dlopen(getenv("MOCK_KERNELS"), RTLD_NOW);
  return *module && !memcmp(image, "\177ELF", 4) ? OK : INVALID_IMAGE;
}
int cuModuleUnload(void *) { IN_CONTEXT; return OK; }
int cuModuleGetFunction(void **function, void *module, const char *name) {
  IN_CONTEXT;
  return (*function = dlsym(module, (std::string("launch_") + name).c_str())) ? OK : NOT_FOUND;
}
int cuLaunchKernel(void (*launch)(unsigned *, void **), unsigned gx, unsigned gy, unsigned gz,
                   unsigned bx, unsigned by, unsigned bz, unsigned shared, void *stream,
                   void **parameters, void **extra) {
  IN_CONTEXT;
  if (stream != (void *)1 || extra || shared > 48 << 10) return INVALID_VALUE;
  unsigned sizes[] = {gx, gy, gz, bx, by, bz};
  launch(sizes, parameters);
  return OK;
}
int cuGetProcAddress_v2(const char *name, void **function, int, uint64_t, int *status) {
  Dl_info self;
  dladdr((void *)holds, &self);
  *function = dlsym(dlopen(self.dli_fname, RTLD_NOW), name);
  if (status) *status = !*function;
  return OK;
}
}
