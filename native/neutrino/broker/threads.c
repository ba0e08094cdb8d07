#include "threads.h"

struct link threads = EMPTY_LIST(threads);

struct thread *thread_find(pid_t tid)
{
    struct thread *found = NULL;
    EACH(struct thread, thread, &threads)
        if (thread->tid == tid && (!found || thread->sending || thread->receiver.link.next))
            found = thread;
    return found;
}

static bool is_in_use(int number)
{
    EACH(struct thread, thread, &threads)
        if (thread->number == number)
            return true;
    EACH(struct message, message, &messages_in_flight)
        if (message->rcvid >> SCOID_BITS == number)
            return true;
    return false;
}

int unused_sender_number(void)
{
    static int last;
    do
        last = last % (SENDER_NUMBERS - 1) + 1;
    while (is_in_use(last));
    return last;
}
