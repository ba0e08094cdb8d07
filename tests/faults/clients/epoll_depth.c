/* Prints eight depths from an NMEA echo sounder, with epoll and a non-blocking descriptor. It skips damaged
 * sentences and allows three seconds for the whole job.
 * Planted bug: the draining loop goes on when read returns 0, so it spins after a hangup. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static int wanted = 8;

static long nowMs(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000L + t.tv_nsec / 1000000;
}

static void onSentence(const char *s) {
  const char *star = strchr(s, '*');
  if (strncmp(s, "$SDDPT,", 7) != 0 || star == NULL) return;
  unsigned char sum = 0;
  for (const char *p = s + 1; p < star; ++p) sum ^= *p;
  char expected[4];
  snprintf(expected, sizeof expected, "*%02X", sum);
  if (strcmp(star, expected) != 0) return;
  printf("depth %.1f m\n", atof(s + 7));
  --wanted;
}

static void onByte(char c) {
  static char sentence[83];
  static size_t length;
  if (c == '$' || length == sizeof sentence - 1) length = 0;
  if (c == '\r') {
    sentence[length] = '\0';
    onSentence(sentence);
    length = 0;
  } else {
    sentence[length++] = c;
  }
}

static bool drain(int fd) {
  while (wanted > 0) {
    char chunk[48];
    ssize_t n = read(fd, chunk, sizeof chunk);
    if (n < 0) return errno == EAGAIN || errno == EINTR;
#ifdef PLANTED
    if (n == 0) continue;
#else
    if (n == 0) return false;
#endif
    for (ssize_t i = 0; i < n && wanted > 0; ++i) onByte(chunk[i]);
  }
  return true;
}

static int fail(const char *why) {
  printf("ERROR: %s\n", why);
  return EXIT_FAILURE;
}

int main(int argc, char **argv) {
  if (argc != 2) return fail("give the sounder's path");
  int fd = open(argv[1], O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (fd < 0) return fail(strerror(errno));
  int loop = epoll_create1(EPOLL_CLOEXEC);
  struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
  if (loop < 0 || epoll_ctl(loop, EPOLL_CTL_ADD, fd, &event) < 0) return fail(strerror(errno));

  for (long deadline = nowMs() + 3000; wanted > 0;) {
    long left = deadline - nowMs();
    if (left <= 0) return fail("too few depths in time");
    int ready = epoll_wait(loop, &event, 1, left);
    if (ready < 0 && errno != EINTR) return fail(strerror(errno));
    if (ready > 0 && !drain(event.data.fd)) return fail("lost the sounder");
  }
  return EXIT_SUCCESS;
}
