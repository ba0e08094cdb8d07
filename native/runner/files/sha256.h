/* SHA-256 (FIPS 180-4). A stock QNX image may have no sha256sum. */
#ifndef RUNNER_SHA256_H
#define RUNNER_SHA256_H

#include "../base/portable.h"

#define SHA256_TEXT_BYTES 65

struct sha256 {
    uint32_t state[8];
    uint64_t length;
    unsigned char block[64];
};

void sha256_init(struct sha256 *hash);
void sha256_update(struct sha256 *hash, const void *data, size_t size);
void sha256_finish(struct sha256 *hash, char text[SHA256_TEXT_BYTES]);

#endif
