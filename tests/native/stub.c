// A library with NVRTC's names that loads the real one at first use, and forwards to it.
#include "api.h"

#define REAL(name) ((__typeof__(name)*)dlsym(dlopen(getenv("REAL_NVRTC"), RTLD_NOW), #name))

int nvrtcCreateProgram(void** program, const char* source, const char* name, int count, const char* const* texts, const char* const* names) {
  return REAL(nvrtcCreateProgram)(program, source, name, count, texts, names);
}
int nvrtcCompileProgram(void* program, int count, const char* const* options) { return REAL(nvrtcCompileProgram)(program, count, options); }
int nvrtcDestroyProgram(void** program) { return REAL(nvrtcDestroyProgram)(program); }
