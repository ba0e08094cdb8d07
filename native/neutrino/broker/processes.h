/* The processes that have called the broker, and what ends with each. */
#ifndef BROKER_PROCESSES_H
#define BROKER_PROCESSES_H

#include "threads.h"

/* Watches for the process's end. If it runs another program than before, the earlier one has ended. */
bool process_admit(pid_t pid);
/* Gives a new child all that its parent has in the world. Returns 0, or minus an errno value. */
int process_take_over(pid_t child, pid_t parent);
/* Frees a thread whose socket has closed, with its process if that was an exec. */
void thread_leave(struct thread *thread);
/* Ends a channel with its names and paths. */
void channel_end(struct channel *channel);
/* Ends the processes that have died, if their notices are still waiting. */
void processes_settle(void);
int process_credentials(pid_t pid, struct _client_info *info);

#endif
