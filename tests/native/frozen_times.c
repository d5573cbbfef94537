// Preloaded, it gives every file the times of a reproducible squashfs image.
#define _GNU_SOURCE
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int folder, const char* path, int flags, unsigned mask, struct statx* status) {
  int result = syscall(SYS_statx, folder, path, flags, mask, status);
  if (result == 0) status->stx_ctime = status->stx_mtime = (struct statx_timestamp){.tv_sec = 1};
  return result;
}
