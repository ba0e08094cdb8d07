#include <semaphore.h>
#include <unistd.h>
int main(void) {
    sem_t never;
    sem_init(&never, 0, 0);
    alarm(30);
    return sem_wait(&never);
}
