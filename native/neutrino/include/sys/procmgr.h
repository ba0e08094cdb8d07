/* The process manager. Every ability is held here, so their numbers mean nothing. */
#ifndef NEUTRINO_SYS_PROCMGR_H
#define NEUTRINO_SYS_PROCMGR_H

#include <sys/neutrino.h>

#define PROCMGR_DAEMON_NOCHDIR 0x1
#define PROCMGR_DAEMON_NOCLOSE 0x2
#define PROCMGR_DAEMON_NODEVNULL 0x4
#define PROCMGR_DAEMON_KEEPUMASK 0x8

#define PROCMGR_ADN_ROOT 0x10000000
#define PROCMGR_ADN_NONROOT 0x20000000
#define PROCMGR_AOP_DENY 0x00010000
#define PROCMGR_AOP_ALLOW 0x00020000
#define PROCMGR_AOP_SUBRANGE 0x00040000
#define PROCMGR_AOP_LOCK 0x00080000
#define PROCMGR_AOP_INHERIT_YES 0x00400000
#define PROCMGR_AOP_INHERIT_NO 0x00800000
#define PROCMGR_AID_EOL 0xffff
#define PROCMGR_AID_SPAWN_SETUID 0
#define PROCMGR_AID_SPAWN_SETGID 1
#define PROCMGR_AID_SETUID 2
#define PROCMGR_AID_SETGID 3
#define PROCMGR_AID_PATHSPACE 4
#define PROCMGR_AID_PRIORITY 5
#define PROCMGR_AID_SIGNAL 6
#define PROCMGR_AID_SPAWN 7
#define PROCMGR_AID_FORK 8
#define PROCMGR_AID_CLOCKSET 9
#define PROCMGR_AID_MEM_LOCK 10
#define PROCMGR_AID_MEM_PHYS 11
#define PROCMGR_AID_INTERRUPT 12
#define PROCMGR_AID_IO 13
#define PROCMGR_AID_PUBLIC_CHANNEL 14
#define PROCMGR_AID_PROT_EXEC 15

#define PROCMGR_EVENT_DAEMON_DEATH 0x1
#define PROCMGR_EVENT_PROCESS_DEATH 0x2
#define PROCMGR_EVENT_PROCESS_CREATE 0x4
#define PROCMGR_EVENT_PATHSPACE 0x8

__BEGIN_NEUTRINO
int procmgr_daemon(int status, unsigned flags);
int procmgr_ability(pid_t pid, unsigned ability, ...);
NEUTRINO_REFUSED(int, procmgr_event_notify, "QNX's process manager");
NEUTRINO_REFUSED(int, procmgr_event_notify_add, "QNX's process manager");
NEUTRINO_REFUSED(int, procmgr_event_notify_delete, "QNX's process manager");
NEUTRINO_REFUSED(int, procmgr_event_trigger, "QNX's process manager");
NEUTRINO_REFUSED(int, procmgr_session, "QNX's process manager");
__END_NEUTRINO

#endif
