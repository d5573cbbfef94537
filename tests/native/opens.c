// A library that opens what it is told to, as its own caller, and prints how that went.
#include <dlfcn.h>
#include <stdio.h>

void try_open(const char *name) {
  void *library = dlopen(name, RTLD_NOW);
  const char *error = dlerror();
  printf("%s %s\n", library ? "opened" : "failed", error ? error : "");
  fflush(stdout);
}
