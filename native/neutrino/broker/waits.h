/* Says who waits for which message, for the runner's scanner and for a run's result. */
#ifndef BROKER_WAITS_H
#define BROKER_WAITS_H

#include "messages.h"

#define MAX_LOST_MESSAGES 8

/* The answer to "state TID PATH". */
void describe_wait(pid_t tid, const char *path, char *text, size_t size);
/* Notes the messages that a server leaves unanswered by ending. */
void note_lost_messages(pid_t server);
/* A line "SERVER_PID CLIENT_PID CLIENT_TID STATE TEXT" for each of the latest. */
void describe_lost_messages(char *text, size_t size);

#endif
