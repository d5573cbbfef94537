// Compiles with another rounding direction, and with flush-to-zero. Says each time whether the cubin is as in
// the default mode, and whether the mode is still set.
#include "api.h"

#include <fenv.h>
#include <fpu_control.h>

static size_t build(void* library, char* cubin) {
  struct api api = api_of(library);
  const char *source = "__global__ void k(float* o) { o[0] = 0.7f; o[1] = 1e-30f * 1e-10f; o[2] = expf(-95.f); }", *arch = "-arch=sm_80";
  void* program;
  size_t size = 0;
  CHECK(api.create(&program, source, "k.cu", 0, NULL, NULL) == 0);
  if (api.compile(program, 1, &arch)) return 0;
  ((int (*)(void*, size_t*))dlsym(library, "nvrtcGetCUBINSize"))(program, &size);
  ((int (*)(void*, char*))dlsym(library, "nvrtcGetCUBIN"))(program, cubin);
  return size;
}

static void flush_to_zero(void) {
#ifdef __aarch64__
  _FPU_SETCW(1 << 24);
#else
  __builtin_ia32_ldmxcsr(0x9fc0);
#endif
}

int main(int argc, char** argv) {
  static char right[1 << 16], got[1 << 16];
  void* library = dlopen(argv[1], RTLD_NOW);
  size_t size = build(library, right);
  CHECK(size);
  volatile float tiny = 1e-30f;
  fesetround(FE_UPWARD);
  int same = build(library, got) == size && !memcmp(right, got, size);
  printf("%s %s\n", same ? "same" : "differs", fegetround() == FE_UPWARD && 1 + tiny > 1 ? "kept" : "lost");
  fesetround(FE_TONEAREST);
  flush_to_zero();
  same = build(library, got) == size && !memcmp(right, got, size);
  printf("%s %s\n", same ? "same" : "differs", tiny * 1e-10f == 0 ? "kept" : "lost");
}
