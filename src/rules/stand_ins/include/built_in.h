// The names in std of the C library functions that NVRTC has built in.
#include "stddef.h"

namespace std {
using ::abs; using ::labs; using ::llabs; using ::malloc; using ::free; using ::memcpy; using ::memset;
using ::printf;
}
