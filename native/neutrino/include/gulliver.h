/* Byte order. Both of QNX's architectures are little-endian. */
#ifndef NEUTRINO_GULLIVER_H
#define NEUTRINO_GULLIVER_H

#include <stdint.h>

#define ENDIAN_RET16(value) __builtin_bswap16(value)
#define ENDIAN_RET32(value) __builtin_bswap32(value)
#define ENDIAN_RET64(value) __builtin_bswap64(value)
#define ENDIAN_BE16 ENDIAN_RET16
#define ENDIAN_BE32 ENDIAN_RET32
#define ENDIAN_BE64 ENDIAN_RET64
#define ENDIAN_LE16(value) ((uint16_t)(value))
#define ENDIAN_LE32(value) ((uint32_t)(value))
#define ENDIAN_LE64(value) ((uint64_t)(value))
#define ENDIAN_SWAP16(place) (*(uint16_t *)(place) = ENDIAN_RET16(*(uint16_t *)(place)))
#define ENDIAN_SWAP32(place) (*(uint32_t *)(place) = ENDIAN_RET32(*(uint32_t *)(place)))
#define ENDIAN_SWAP64(place) (*(uint64_t *)(place) = ENDIAN_RET64(*(uint64_t *)(place)))

#endif
