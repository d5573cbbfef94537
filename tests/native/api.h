// The part of NVRTC's API that the test programs use, and one compile through any route to it.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
int nvrtcCreateProgram(void**, const char*, const char*, int, const char* const*, const char* const*);
int nvrtcCompileProgram(void*, int, const char* const*);
int nvrtcDestroyProgram(void**);
int nvrtcGetPTXSize(void*, size_t*);
int nvrtcGetPTX(void*, char*);
int nvrtcAddNameExpression(void*, const char*);
int nvrtcGetLoweredName(void*, const char*, const char**);
#ifdef __cplusplus
}
#endif

#define CHECK(holds) ((holds) ? (void)0 : (printf("line %d: not %s\n", __LINE__, #holds), exit(1)))
// It fails bare, since no include path is passed.
#define NEEDS_REPAIR "#include <cuda_fp16.h>\n__global__ void k() {}"

#ifndef __cplusplus
struct api {
  __typeof__(nvrtcCreateProgram)* create;
  __typeof__(nvrtcCompileProgram)* compile;
  __typeof__(nvrtcDestroyProgram)* destroy;
};

static inline struct api api_of(void* library) {
  CHECK(library);
  return (struct api){dlsym(library, "nvrtcCreateProgram"), dlsym(library, "nvrtcCompileProgram"), dlsym(library, "nvrtcDestroyProgram")};
}

static inline int compile_named(struct api api, const char* name, const char* source) {
  void* program;
  CHECK(api.create(&program, source, name, 0, NULL, NULL) == 0);
  int result = api.compile(program, 0, NULL);
  CHECK(api.destroy(&program) == 0);
  return result;
}

static inline int compile(struct api api, const char* source) { return compile_named(api, "k.cu", source); }

// Defines main, or a library constructor that does the same.
#ifdef IN_CONSTRUCTOR
#define ENTRY(scenario) __attribute__((constructor)) static void early(int argc, char** argv) { scenario(argc, argv); }
#else
#define ENTRY(scenario) int main(int argc, char** argv) { scenario(argc, argv); return 0; }
#endif
#endif
