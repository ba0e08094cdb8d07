/* Memory for the data of reads and writes, all under one bound. */
#ifndef SHIM_PAYLOADS_H
#define SHIM_PAYLOADS_H

#include "shim.h"

/* The large payloads that are held at once. With the threads' buffers, the copies that rules make and the
 * trace's backlog, it keeps the shim under the 256 MiB that docs/faults.md states. */
#define MAX_HELD (48 * MIB)
/* A payload of this size is always given. */
#define SMALL_PAYLOAD ((size_t)64 * 1024)

/* With no room, after a wait if `may_wait`, `length` becomes SMALL_PAYLOAD. */
uint8_t *payload_allocate(size_t *length, bool may_wait);
void payload_free(uint8_t *payload, size_t length);

#endif
