/* The kernel's calls. A name that ends in _r returns its error, and leaves errno alone. */
#ifndef NEUTRINO_SYS_NEUTRINO_H
#define NEUTRINO_SYS_NEUTRINO_H

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <neutrino/interrupts.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <time.h>

#define _NTO_VERSION 800
#define ND_LOCAL_NODE 0
#define _NTO_SIDE_CHANNEL 0x40000000
#define _NTO_COF_CLOEXEC 0x0001
#define _NTO_COF_REG_EVENTS 0x0400

#define _NTO_CHF_FIXED_PRIORITY 0x0001
#define _NTO_CHF_UNBLOCK 0x0002
#define _NTO_CHF_DISCONNECT 0x0008
#define _NTO_CHF_SENDER_LEN 0x0020
#define _NTO_CHF_COID_DISCONNECT 0x0040
#define _NTO_CHF_REPLY_LEN 0x0080
#define _NTO_CHF_PRIVATE 0x1000
#define _NTO_CHF_THREAD_DEATH NEUTRINO_REFUSED_VALUE(_NTO_CHF_THREAD_DEATH needs the kernel of QNX)

#define _NTO_MI_UNBLOCK_REQ 0x100

#define _NTO_TIMEOUT_SEND (1 << 4)
#define _NTO_TIMEOUT_RECEIVE (1 << 5)
#define _NTO_TIMEOUT_REPLY (1 << 6)
#define _NTO_TIMEOUT_SIGSUSPEND NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_SIGSUSPEND needs the kernel of QNX)
#define _NTO_TIMEOUT_SIGWAITINFO NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_SIGWAITINFO needs the kernel of QNX)
#define _NTO_TIMEOUT_NANOSLEEP NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_NANOSLEEP needs the kernel of QNX)
#define _NTO_TIMEOUT_MUTEX NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_MUTEX needs the kernel of QNX)
#define _NTO_TIMEOUT_CONDVAR NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_CONDVAR needs the kernel of QNX)
#define _NTO_TIMEOUT_JOIN NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_JOIN needs the kernel of QNX)
#define _NTO_TIMEOUT_INTR NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_INTR needs interrupts)
#define _NTO_TIMEOUT_SEM NEUTRINO_REFUSED_VALUE(_NTO_TIMEOUT_SEM needs the kernel of QNX)

#define _PULSE_TYPE 0
#define _PULSE_SUBTYPE 0
#define _PULSE_CODE_MINAVAIL 0
#define _PULSE_CODE_MAXAVAIL 127
#define _PULSE_CODE_UNBLOCK (-32)
#define _PULSE_CODE_DISCONNECT (-33)
#define _PULSE_CODE_THREADDEATH (-34)
#define _PULSE_CODE_COIDDEATH (-35)

#define _NTO_TCTL_RUNMASK 4
#define _NTO_TCTL_RUNMASK_GET_AND_SET 6
#define _NTO_TCTL_IO NEUTRINO_REFUSED_VALUE(_NTO_TCTL_IO needs I/O privilege)
#define _NTO_TCTL_IO_PRIV NEUTRINO_REFUSED_VALUE(_NTO_TCTL_IO_PRIV needs I/O privilege)
#define _NTO_TCTL_IO_LEVEL NEUTRINO_REFUSED_VALUE(_NTO_TCTL_IO_LEVEL needs I/O privilege)

struct _pulse {
    uint16_t type, subtype;
    int8_t code;
    uint8_t zero[3];
    union sigval value;
    int32_t scoid;
};

struct _msg_info {
    uint32_t nd, srcnd;
    pid_t pid;
    int32_t tid, chid, scoid, coid;
    int16_t priority, flags;
    int64_t msglen, srcmsglen, dstmsglen;
    uint32_t type_id, reserved;
};
#define _msg_info64 _msg_info
#define _server_info _msg_info

struct _cred_info {
    uid_t ruid, euid, suid;
    gid_t rgid, egid, sgid;
    uint32_t ngroups;
    gid_t grouplist[8];
};

struct _client_info {
    uint32_t nd;
    pid_t pid, sid;
    uint32_t flags;
    struct _cred_info cred;
};

struct _clockperiod {
    uint32_t nsec;
    int32_t fract;
};

struct _itimer {
    uint64_t nsec, interval_nsec;
};

#define NEUTRINO_CALL(result, name, parameters)                                                              \
    result name parameters;                                                                                  \
    result name##_r parameters
/* Each way to send has a second form that is no cancellation point. */
#define NEUTRINO_SEND(name, send_type, reply_type)                                                           \
    NEUTRINO_CALL(long, name,                                                                                \
                  (int coid, send_type send, size_t send_size, reply_type reply, size_t reply_size));        \
    NEUTRINO_CALL(long, name##nc,                                                                            \
                  (int coid, send_type send, size_t send_size, reply_type reply, size_t reply_size))

__BEGIN_NEUTRINO
NEUTRINO_CALL(int, ChannelCreate, (unsigned flags));
NEUTRINO_CALL(int, ChannelDestroy, (int chid));
NEUTRINO_CALL(int, ConnectAttach, (uint32_t node, pid_t pid, int chid, unsigned index, int flags));
NEUTRINO_CALL(int, ConnectDetach, (int coid));
NEUTRINO_CALL(int, ConnectServerInfo, (pid_t pid, int coid, struct _server_info *info));
NEUTRINO_CALL(int, ConnectClientInfo, (int scoid, struct _client_info *info, int group_count));

NEUTRINO_SEND(MsgSend, const void *, void *);
NEUTRINO_SEND(MsgSendv, const iov_t *, const iov_t *);
NEUTRINO_SEND(MsgSendsv, const void *, const iov_t *);
NEUTRINO_SEND(MsgSendvs, const iov_t *, void *);
NEUTRINO_CALL(rcvid_t, MsgReceive, (int chid, void *message, size_t size, struct _msg_info *info));
NEUTRINO_CALL(rcvid_t, MsgReceivev, (int chid, const iov_t *message, size_t parts, struct _msg_info *info));
NEUTRINO_CALL(int, MsgReceivePulse, (int chid, void *pulse, size_t size, struct _msg_info *info));
NEUTRINO_CALL(int, MsgReply, (rcvid_t rcvid, long status, const void *reply, size_t size));
NEUTRINO_CALL(int, MsgReplyv, (rcvid_t rcvid, long status, const iov_t *reply, size_t parts));
NEUTRINO_CALL(int, MsgError, (rcvid_t rcvid, int error));
NEUTRINO_CALL(ssize_t, MsgRead, (rcvid_t rcvid, void *data, size_t size, size_t offset));
NEUTRINO_CALL(ssize_t, MsgReadv, (rcvid_t rcvid, const iov_t *data, size_t parts, size_t offset));
NEUTRINO_CALL(ssize_t, MsgWrite, (rcvid_t rcvid, const void *data, size_t size, size_t offset));
NEUTRINO_CALL(ssize_t, MsgWritev, (rcvid_t rcvid, const iov_t *data, size_t parts, size_t offset));
NEUTRINO_CALL(int, MsgInfo, (rcvid_t rcvid, struct _msg_info *info));
NEUTRINO_CALL(int, MsgSendPulse, (int coid, int priority, int code, int value));
NEUTRINO_CALL(int, MsgSendPulsePtr, (int coid, int priority, int code, void *value));
NEUTRINO_CALL(int, MsgDeliverEvent, (rcvid_t rcvid, const struct sigevent *event));
NEUTRINO_CALL(int, MsgVerifyEvent, (rcvid_t rcvid, const struct sigevent *event));
NEUTRINO_CALL(int, MsgRegisterEvent, (struct sigevent * event, int coid));
NEUTRINO_CALL(int, MsgUnregisterEvent, (const struct sigevent *event));

NEUTRINO_CALL(int, TimerCreate, (clockid_t clock, const struct sigevent *event));
NEUTRINO_CALL(int, TimerDestroy, (int id));
NEUTRINO_CALL(int, TimerSettime, (int id, int flags, const struct _itimer *time, struct _itimer *old));
NEUTRINO_CALL(int, TimerTimeout,
              (clockid_t clock, int states, const struct sigevent *event, const uint64_t *limit,
               uint64_t *left));
NEUTRINO_CALL(int, ClockTime, (clockid_t clock, const uint64_t *wanted, uint64_t *old));
NEUTRINO_CALL(int, ClockPeriod,
              (clockid_t clock, const struct _clockperiod *wanted, struct _clockperiod *old, int reserved));
int ClockId(pid_t pid, int tid);
uint64_t ClockCycles(void);

NEUTRINO_CALL(int, SchedGet, (pid_t pid, int tid, struct sched_param *parameters));
NEUTRINO_CALL(int, SchedSet, (pid_t pid, int tid, int policy, const struct sched_param *parameters));
NEUTRINO_CALL(int, SchedYield, (void));
NEUTRINO_CALL(int, ThreadCtl, (int command, void *data));
unsigned SchedGetCpuNum(void);

NEUTRINO_REFUSED(int, ChannelCreatePulsePool, "QNX's kernel");
NEUTRINO_REFUSED(int, ClockAdjust, "QNX's clock");
NEUTRINO_REFUSED(int, MsgCurrent, "QNX's scheduler");
NEUTRINO_REFUSED(int, SchedCtl, "QNX's scheduler");
NEUTRINO_REFUSED(int, SyncMutexEvent, "QNX's kernel");
NEUTRINO_REFUSED(int, TraceEvent, "QNX's kernel trace");
__END_NEUTRINO

#endif
