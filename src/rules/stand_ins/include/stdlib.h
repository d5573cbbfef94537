// The names in std of the C library functions that NVRTC has built in.
#ifndef CUGUARD_STDLIB_H
#define CUGUARD_STDLIB_H
#include "stddef.h"

namespace std {
using ::abs; using ::labs; using ::llabs; using ::malloc; using ::free; using ::memcpy; using ::memset;
using ::printf;
}

#ifndef EXIT_SUCCESS
#define EXIT_SUCCESS 0
#endif
#ifndef EXIT_FAILURE
#define EXIT_FAILURE 1
#endif
#endif
