// What device code takes from the C headers, most of which nvcc includes unasked.
#pragma once

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
// The 64-bit types must agree with the C++ library in use: the system's on the host, libcu++ under NVRTC.
#ifdef KERNELBED_HOST
typedef long int64_t, intptr_t;
typedef unsigned long uint64_t, uintptr_t;
#else
typedef long long int64_t, intptr_t;
typedef unsigned long long uint64_t, uintptr_t;
#endif
