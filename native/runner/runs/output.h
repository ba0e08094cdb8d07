/* The program's two streams. Of each, the start and the end are kept; what lies between is counted.
 *
 * A frame's number is the offset of its bytes in the stream:
 *   stdout, stderr                  the start, as it comes
 *   end_stdout, end_stderr          the end, once the run is over
 *   latest_stdout, latest_stderr    the end so far, for a host that is listening; never in the spool
 *   excerpt                         stderr around a sanitizer's report, wherever that lies
 * `heard` says that the awaited text has been printed. */
#ifndef RUNNER_OUTPUT_H
#define RUNNER_OUTPUT_H

#include "launch.h"
#include "spool.h"

/* Takes over the descriptors of `program`. */
void output_init(const struct request *request, struct spool *spool, const struct launched *program);
/* -1 once the stream has ended. */
int output_descriptor(int index);
/* Stops reading it, so that the program's next write fails. */
void output_close(int index);
/* One read, which never waits. False if there was nothing. */
bool output_read(int index);
/* Reads what has been written so far. */
void output_catch_up(void);
/* Sends the latest bytes if they are due. Returns when to call again, or INT64_MAX. */
int64_t output_show_latest(void);

/* The index of the stream that `file` is, or -1. */
int output_index_of(const struct stat *file);
/* Adds bytes that a dying process never wrote. With `may_repeat`, not if the stream ends in them already. */
void output_add_unwritten(int index, const char *data, size_t size, bool may_repeat);

/* Sends the ends, closes the streams, and adds the fields that describe them. */
void output_finish(struct buffer *fields);

#endif
