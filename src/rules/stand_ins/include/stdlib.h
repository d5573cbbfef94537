// The constants that glibc's <stdlib.h> brings.
#ifndef CUGUARD_STDLIB_H
#define CUGUARD_STDLIB_H
#include "built_in.h"

#define RAND_MAX 2147483647
#define __LITTLE_ENDIAN 1234
#define __BIG_ENDIAN 4321
#define __BYTE_ORDER __LITTLE_ENDIAN
#define LITTLE_ENDIAN __LITTLE_ENDIAN
#define BIG_ENDIAN __BIG_ENDIAN
#define BYTE_ORDER __BYTE_ORDER
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#endif
