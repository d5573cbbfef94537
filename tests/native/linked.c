// Reaches NVRTC through the linker: by direct calls, and by addresses in a constant table.
#include "api.h"

static const volatile struct api table = {nvrtcCreateProgram, nvrtcCompileProgram, nvrtcDestroyProgram};

void run(int argc, char** argv) {
  void* program;
  CHECK(nvrtcCreateProgram(&program, NEEDS_REPAIR, "k.cu", 0, NULL, NULL) == 0);
  printf("%d ", nvrtcCompileProgram(program, 0, NULL));
  CHECK(nvrtcDestroyProgram(&program) == 0);
  printf("%d\n", compile(table, NEEDS_REPAIR));
  Dl_info info;
  CHECK(dladdr(dlsym(RTLD_DEFAULT, "nvrtcCompileProgram") ?: (void*)table.compile, &info));
  printf("%s\n", strstr(info.dli_fname, "libcuguard") ? "dladdr names the guard" : "dladdr is truthful");
}

#ifndef PLUGIN
ENTRY(run)
#endif
