/* Adds QNX's members to glibc's union sigval, whichever header brings it in. */
#pragma push_macro("sival_ptr")
#undef sival_ptr
#define sival_ptr sival_ptr; long sival_long; unsigned long sival_ulong
#include_next <bits/types/__sigval_t.h>
#pragma pop_macro("sival_ptr")
