/* Events. struct sigevent is Linux's, with QNX's members in the room that it leaves. */
#ifndef NEUTRINO_SYS_SIGINFO_H
#define NEUTRINO_SYS_SIGINFO_H

#include <neutrino/common.h>
#include <signal.h>

#define sigev_coid sigev_signo
#ifdef __GLIBC__
#define sigev_priority _sigev_un._pad[0]
#define sigev_code _sigev_un._pad[4]
#else
#define sigev_priority sigev_notify_thread_id
#define sigev_code __sev_fields.__pad[16]
#endif

#define SIGEV_PULSE 8
#define SIGEV_UNBLOCK 9
#define SIGEV_SIGNAL_CODE 10
#define SIGEV_SIGNAL_THREAD 11
#define SIGEV_INTR NEUTRINO_REFUSED_VALUE(SIGEV_INTR needs interrupts)
#define SIGEV_MEMORY NEUTRINO_REFUSED_VALUE(SIGEV_MEMORY needs the kernel of QNX)
#define SIGEV_SEM NEUTRINO_REFUSED_VALUE(SIGEV_SEM needs the kernel of QNX)

#define SIGEV_TYPE_MASK 0xff
#define SIGEV_FLAG_UPDATEABLE 0x400
#define SIGEV_FLAG_HANDLE 0x1000
#define SIGEV_PULSE_PRIO_INHERIT (-1)
#define SI_NOTIFY (-59)
#define SI_MINAVAIL (-128)
#define SI_MAXAVAIL (-61)

#define SIGEV_GET_TYPE(event) ((event)->sigev_notify & SIGEV_TYPE_MASK)
#define SIGEV_MAKE_UPDATEABLE(event) ((event)->sigev_notify |= SIGEV_FLAG_UPDATEABLE)
#define SIGEV_CLEAR_UPDATEABLE(event) ((event)->sigev_notify &= ~SIGEV_FLAG_UPDATEABLE)

/* Programs give a number or a pointer as the value. */
#define NEUTRINO_EVENT(event, type, number, priority, code, value)                                           \
    ((event)->sigev_notify = (type), (event)->sigev_signo = (number), (event)->sigev_priority = (priority),  \
     (event)->sigev_code = (code), (event)->sigev_value.sival_long = (long)(value))
#define SIGEV_NONE_INIT(event) NEUTRINO_EVENT(event, SIGEV_NONE, 0, 0, 0, 0)
#define SIGEV_UNBLOCK_INIT(event) NEUTRINO_EVENT(event, SIGEV_UNBLOCK, 0, 0, 0, 0)
#define SIGEV_PULSE_INIT(event, coid, priority, code, value)                                                 \
    NEUTRINO_EVENT(event, SIGEV_PULSE, coid, priority, code, value)
#define SIGEV_PULSE_INT_INIT SIGEV_PULSE_INIT
#define SIGEV_PULSE_PTR_INIT SIGEV_PULSE_INIT
#define SIGEV_SIGNAL_INIT(event, signal) NEUTRINO_EVENT(event, SIGEV_SIGNAL, signal, 0, 0, 0)
#define SIGEV_SIGNAL_VALUE_INIT(event, signal, value) NEUTRINO_EVENT(event, SIGEV_SIGNAL, signal, 0, 0, value)
#define SIGEV_SIGNAL_CODE_INIT(event, signal, value, code)                                                   \
    NEUTRINO_EVENT(event, SIGEV_SIGNAL_CODE, signal, 0, code, value)
#define SIGEV_SIGNAL_THREAD_INIT(event, signal, value, code)                                                 \
    NEUTRINO_EVENT(event, SIGEV_SIGNAL_THREAD, signal, 0, code, value)
#define SIGEV_THREAD_INIT(event, function, value, attributes)                                                \
    ((event)->sigev_notify = SIGEV_THREAD, (event)->sigev_notify_function = (function),                      \
     (event)->sigev_value.sival_long = (long)(value), (event)->sigev_notify_attributes = (attributes))
#define SIGEV_INTR_INIT(event) ((event)->sigev_notify = SIGEV_INTR)
#define SIGEV_MEMORY_INIT(event, ...) ((event)->sigev_notify = SIGEV_MEMORY)
#define SIGEV_SEM_INIT(event, ...) ((event)->sigev_notify = SIGEV_SEM)

#endif
