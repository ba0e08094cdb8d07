/* Stand-in for QNX's <sys/dcmd_chr.h>. */
#include <devctl.h>

#define _CMD_IOCTL_TTY 't'
#define DCMD_CHR_TCGETATTR __DIOF(_CMD_IOCTL_TTY, 19, struct termios)
#define DCMD_CHR_TCSETATTR __DIOT(_CMD_IOCTL_TTY, 20, struct termios)
#define DCMD_CHR_TCSETATTRD __DIOT(_CMD_IOCTL_TTY, 21, struct termios)
#define DCMD_CHR_TCSETATTRF __DIOT(_CMD_IOCTL_TTY, 22, struct termios)
