// Passes each call on to the NVRTC in REAL_NVRTC, but claims to be 13.0 and to know sm_90.
#include <dlfcn.h>
#include <stdlib.h>

static void* real;
__attribute__((constructor)) static void load(void) { real = dlopen(getenv("REAL_NVRTC"), RTLD_NOW | RTLD_DEEPBIND); }

#define FORWARD(name) \
  long nvrtc##name(long a, long b, long c, long d, long e, long f) { return ((long (*)())dlsym(real, "nvrtc" #name))(a, b, c, d, e, f); }
FORWARD(CreateProgram) FORWARD(CompileProgram) FORWARD(DestroyProgram) FORWARD(AddNameExpression) FORWARD(GetLoweredName)
FORWARD(GetPTX) FORWARD(GetPTXSize) FORWARD(GetCUBIN) FORWARD(GetCUBINSize) FORWARD(GetProgramLog) FORWARD(GetProgramLogSize)
FORWARD(GetErrorString) FORWARD(GetLTOIR) FORWARD(GetLTOIRSize)

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* archs) { return *archs = 90, 0; }
