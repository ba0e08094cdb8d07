/* The `mgrid` of an _IO_MSG that is a program's own. */
#define _IOMGR_PRIVATE_BASE 0xf000
#define _IOMGR_PRIVATE_MAX 0xffff
