/* There is one node, as on QNX 8. */
#include <sys/neutrino.h>

#define ND_NODE_CMP(first, second) ((first) - (second))
