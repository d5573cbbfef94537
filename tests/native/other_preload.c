// Another tool's preload. Each macro turns on one kind of hook.
#include "api.h"

#include <unistd.h>

#ifdef DLSYM
void* dlsym(void* handle, const char* name) {
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5") ?: dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
  return real(handle, name);
}
int dladdr(const void* address, Dl_info* info) { return ((__typeof__(dladdr)*)dlsym(RTLD_NEXT, "dladdr"))(address, info); }
#endif

#ifdef MALLOC
// Like many allocators' hooks, it looks for the real function at its first call.
void* malloc(size_t size) {
  static void* (*real)(size_t);
  if (!real) real = dlsym(RTLD_NEXT, "malloc");
  return real(size);
}
#endif

#ifdef GMON
void __gmon_start__(void) {
  static int told;
  if (!told++) CHECK(write(1, "notified\n", 9) == 9);
}
#endif
