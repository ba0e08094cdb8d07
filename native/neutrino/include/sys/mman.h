#include_next <sys/mman.h>

#ifndef NEUTRINO_SYS_MMAN_H
#define NEUTRINO_SYS_MMAN_H

#include <fcntl.h>
#include <sys/types.h>

#define SHM_ANON ((char *)-1)
#define NOFD (-1)
#define MAP_DEVICE_FAILED ((uintptr_t)MAP_FAILED)
#define MAP_PHYS NEUTRINO_REFUSED_VALUE(MAP_PHYS needs device memory)
#define PROT_NOCACHE NEUTRINO_REFUSED_VALUE(PROT_NOCACHE needs device memory)
#define SHM_CREATE_HANDLE_OPT_NOFD 1
#define POSIX_TYPED_MEM_ALLOCATE 1
#define POSIX_TYPED_MEM_ALLOCATE_CONTIG 2

typedef unsigned long shm_handle_t;

__BEGIN_NEUTRINO
NEUTRINO_REPLACES(shm_open);
NEUTRINO_REPLACES(shm_unlink);
NEUTRINO_REFUSED(void *, mmap_device_memory, "device memory");
NEUTRINO_REFUSED(int, munmap_device_memory, "device memory");
NEUTRINO_REFUSED(uintptr_t, mmap_device_io, "device memory");
NEUTRINO_REFUSED(int, munmap_device_io, "device memory");
NEUTRINO_REFUSED(int, mem_offset, "physical memory");
NEUTRINO_REFUSED(int, posix_mem_offset, "physical memory");
NEUTRINO_REFUSED(int, posix_typed_mem_open, "physical memory");
NEUTRINO_REFUSED(int, shm_ctl, "physical memory");
NEUTRINO_REFUSED(int, shm_create_handle, "QNX's memory manager");
NEUTRINO_REFUSED(int, shm_open_handle, "QNX's memory manager");
NEUTRINO_REFUSED(int, shm_open_handle_pid, "QNX's memory manager");
NEUTRINO_REFUSED(int, shm_delete_handle, "QNX's memory manager");
NEUTRINO_REFUSED(int, shm_revoke, "QNX's memory manager");
NEUTRINO_REFUSED(void *, mmap_handle, "QNX's memory manager");
__END_NEUTRINO

#endif
