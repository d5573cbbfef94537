// Hosts that make life hard for a guest. Arguments: the scenario, the NVRTC, and the scenario's own.
#include "api.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static struct api api;
static const char* source;

static void* compile_and_print(void* unused) {
  printf("%d\n", compile(api, source));
  fflush(stdout);
  return NULL;
}
static void at_exit(void) { compile_and_print(NULL); }
static void at_thread_exit(void* unused) { compile_and_print(NULL); }
static int in_destructor;
__attribute__((destructor)) static void last_of_all(void) {
  if (in_destructor) compile_and_print(NULL);
}
static void* set_key(void* key) { return pthread_setspecific(*(pthread_key_t*)key, key), compile_and_print(NULL); }
static void* be_cancelled(void* unused) {
  pthread_cancel(pthread_self());
  int result = compile(api, source);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
  printf("%d\n", result);
  return NULL;
}
static void on_thread(void* (*work)(void*), void* argument, size_t stack) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, stack) == 0 && pthread_create(&thread, &attributes, work, argument) == 0);
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  api = api_of(dlopen(argv[2], RTLD_NOW));
  source = argv[3];
#define IS(name) (strcmp(scenario, name) == 0)
  if (IS("small_stack")) {
    on_thread(compile_and_print, NULL, atoi(argv[4]));
  } else if (IS("cancelled")) {
    on_thread(be_cancelled, NULL, 1 << 20);
  } else if (IS("exit")) {
    pthread_key_t key;
    pthread_key_create(&key, at_thread_exit);
    on_thread(set_key, &key, 8 << 20);
    atexit(at_exit);
    in_destructor = 1;
  } else if (IS("reuse_descriptors")) {
    // Its own files take every number, stderr's too, and it reports through its exit status.
    int first = compile(api, source);
    for (int descriptor = 0; descriptor < 64; descriptor++) close(descriptor);
    for (int number = 0; number < 16; number++) {
      char name[32];
      sprintf(name, "data%d", number);
      if (open(name, O_WRONLY | O_CREAT, 0600) != number) return 1;
    }
    return compile_named(api, "second.cu", source) != first;
  } else if (IS("forever")) {
    for (;;) compile(api, source);
  } else {
    int result = 0;
    for (int round = 0; round < atoi(argv[4]); round++) {
      char name[32];
      sprintf(name, "k%d.cu", round);
      errno = EDOM;
      result = compile_named(api, name, source);
    }
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("%d%s%s\n", result, errno == EDOM ? "" : " errno changed", sigismember(&blocked, SIGPIPE) ? " mask changed" : "");
  }
  return 0;
}
