// Fixed-width integers, and how printf spells them.
#ifndef CUGUARD_INTTYPES_H
#define CUGUARD_INTTYPES_H
#include "stdint.h"

#define PRId32 "d"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRIX32 "X"
#define PRId64 "ld"
#define PRIu64 "lu"
#define PRIx64 "lx"
#define PRIX64 "lX"
#endif
