/* Stand-in for QNX's <sys/dcmd_chr.h>. */
#include <devctl.h>

#define _CMD_IOCTL_TTY 't'
#define DCMD_CHR_TCGETATTR __DIOF(_CMD_IOCTL_TTY, 19, struct termios)
#define DCMD_CHR_TCSETATTR __DIOT(_CMD_IOCTL_TTY, 20, struct termios)
#define DCMD_CHR_TCSETATTRD __DIOT(_CMD_IOCTL_TTY, 21, struct termios)
#define DCMD_CHR_TCSETATTRF __DIOT(_CMD_IOCTL_TTY, 22, struct termios)

/* The names are QNX's, and the numbers are the stand-in's own. */
#define DCMD_CHR_TCFLUSH __DIOTF(_CMD_IOCTL_TTY, 200, int)
#define DCMD_CHR_TCDRAIN __DIOTF(_CMD_IOCTL_TTY, 201, int)
#define DCMD_CHR_TCFLOW __DIOTF(_CMD_IOCTL_TTY, 202, int)
#define DCMD_CHR_GETSIZE __DIOTF(_CMD_IOCTL_TTY, 203, int)
#define DCMD_CHR_SETSIZE __DIOTF(_CMD_IOCTL_TTY, 204, int)
#define DCMD_CHR_LINESTATUS __DIOTF(_CMD_IOCTL_TTY, 205, int)
#define DCMD_CHR_OSCHARS __DIOTF(_CMD_IOCTL_TTY, 206, int)
#define DCMD_CHR_ISCHARS __DIOTF(_CMD_IOCTL_TTY, 207, int)
#define DCMD_CHR_SERCTL __DIOTF(_CMD_IOCTL_TTY, 208, int)
#define DCMD_CHR_TTYINFO __DIOTF(_CMD_IOCTL_TTY, 209, int)
