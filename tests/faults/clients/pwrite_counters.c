/* Adds a day's hours to each of three counters in a file of fixed-size records, with pread and pwrite.
 * A record is a name, the hours and the sum of the bytes before it, as in "pump     000120 03A5\n".
 * Planted bug: a short pwrite is taken for a whole one, so a record is left partly old without a word. */
#define _GNU_SOURCE
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RECORDS = 3, HOURS_AT = 9, SUM_AT = 16, SIZE = 21 };

static void
seal (char *record)
{
  unsigned short sum = 0;
  for (int i = 0; i < SUM_AT; i++)
    sum += (unsigned char) record[i];
  sprintf (record + SUM_AT, "%04X\n", sum);
}

static void
load (int fd, char *record, off_t at)
{
  char sealed[SIZE + 1];
  for (ssize_t done = 0, n; done < SIZE; done += n)
    {
      do
        n = pread (fd, record + done, SIZE - done, at + done);
      while (n < 0 && (errno == EINTR || errno == EAGAIN));
      if (n <= 0)
        error (1, n < 0 ? errno : 0, "cannot read the record at %ld", (long) at);
    }
  memcpy (sealed, record, SUM_AT);
  seal (sealed);
  if (memcmp (sealed, record, SIZE) != 0)
    error (1, 0, "the record at %ld is damaged", (long) at);
}

static void
store (int fd, const char *record, off_t at)
{
  for (ssize_t done = 0, n; done < SIZE; done += n)
    {
      do
        n = pwrite (fd, record + done, SIZE - done, at + done);
      while (n < 0 && (errno == EINTR || errno == EAGAIN));
      if (n <= 0)
        error (1, n < 0 ? errno : 0, "cannot write the record at %ld", (long) at);
#ifdef PLANTED
      break;
#endif
    }
}

int
main (int argc, char **argv)
{
  if (argc != 2)
    error (2, 0, "usage: pwrite_counters FILE");
  int fd = open (argv[1], O_RDWR);
  if (fd < 0)
    error (1, errno, "%s", argv[1]);
  for (int i = 0; i < RECORDS; i++)
    {
      char record[SIZE + 1] = "";
      load (fd, record, i * SIZE);
      sprintf (record + HOURS_AT, "%06u ", (atoi (record + HOURS_AT) + 24u) % 1000000);
      seal (record);
      store (fd, record, i * SIZE);
    }
  if (fdatasync (fd) != 0 || close (fd) != 0)
    error (1, errno, "cannot save %s", argv[1]);
  printf ("updated %d counters\n", RECORDS);
  return 0;
}
