/* Common mistakes in C. The argument names the function to run. */
#define _GNU_SOURCE
#include <alloca.h>
#include <assert.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

struct node { struct node *next; long value; };
struct device { char name[8]; struct node *queue; void (*on_data)(void); };
struct wide { char bulk[200000]; int last; };

volatile long sink;
struct node *volatile no_node;

OPAQUE static long number(long value) { return value; }
OPAQUE static void *pointer(long value) { return (void *)value; }
OPAQUE static void *hidden(void *value) { return value; }
OPAQUE static long value_of(struct node *node) {
    return node->value;
}
OPAQUE static long first_queued(struct device *device) {
    return device->queue->value;
}
OPAQUE static void in_thread(void *(*body)(void *), size_t stack) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    pthread_create(&thread, &attributes, body, NULL);
    pthread_join(thread, NULL);
}
OPAQUE static char *pages(int protection) {
    char *start = mmap(NULL, 3 * 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(start, 4096);
    munmap(start + 2 * 4096, 4096);
    return start + 4096;
}

/* Pointers */

static void null_member(void) { sink = value_of(NULL); }
static void null_far(void) {
    struct wide *wide = pointer(0);
    wide->last = 1;
}
static void null_index(void) {
    int *table = pointer(0), at = number(5000);
    table[at] = 1;
}
static void innocent_null(void) {
    struct node *spare = pointer(0), *small = pointer(0x2000);
    sink = small->value + (long)&spare->value;
}
static void small_number(void) { sink = value_of(pointer(42)); }
static void minus_one(void) { sink = value_of(pointer(-1)); }
static void poisoned(void) { sink = value_of(pointer(0xdeadbeefdeadbeef)); }
static void filled(void) {
    struct device *device = malloc(sizeof *device);
    memset(device, 0xa5, sizeof *device);
    sink = first_queued(device);
}
static void text_over_pointer(void) {
    struct device *device = calloc(2, sizeof *device);
    memcpy(hidden(device->name), "/dev/ser1-console", 18);
    sink = first_queued(device);
}
static void cut_pointer(void) { sink = value_of(pointer((unsigned)(long)malloc(16))); }
static void word_for_pointer(void) { sink = value_of(*(void **)hidden("fig\0\0\0\0")); }
static void freed_list(void) {
    struct node *head = calloc(1, sizeof *head);
    free(hidden(head));
    for (struct node *each = head; each; each = each->next)
        sink += each->value;
}
static void freed_large(void) {
    char *frame = malloc(1 << 20);
    free(hidden(frame));
    sink = frame[5000];
}
static void negative_index(void) {
    int *samples = malloc(64), at = number(-100000000);
    sink = samples[at];
}
static void past_the_end(void) {
    volatile char *block = pages(PROT_READ | PROT_WRITE);
    for (long at = 0;; at++)
        block[at] = 1;
}
static void unterminated(void) {
    char *name = memset(pages(PROT_READ | PROT_WRITE), 'x', 4096);
    sink = strlen(name);
}
static void literal(void) {
    char *word = hidden("constant");
    word[0] = 'C';
}
static void read_only_map(void) {
    volatile char *table = pages(PROT_READ);
    table[8] = 1;
}
static void truncated_map(void) {
    volatile char *record = mmap(NULL, 8192, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    sink = record[4096];
}

/* Inside the C library */

static void format_number(void) { printf("name %s\n", (char *)number(42)); }
static void scanned_value(void) { sink = sscanf("5", "%d", (int *)number(77777)); }
static void null_file(void) {
    FILE *log = fopen("/no/such/folder/log", "w");
    fprintf(log, "started %ld\n", sink);
}
static void null_copy(void) {
    char *to = pointer(0);
    memcpy(to, "0123456789", number(10));
}
static void allowed_null(void) {
    char **end = pointer(0), *digits = pointer(16);
    sink = strtol(digits, end, 10);
}
static void negative_length(void) {
    char *block = malloc(64);
    memset(block, 0, number(-1));
    hidden(block);
}
static void free_twice(void) {
    char *block = malloc(16);
    free(hidden(block));
    free(block);
}
static void free_inside(void) { free(hidden((char *)calloc(1, 64) + 8)); }
static void free_wild(void) { free(pointer(0x123456780)); }
static void heap_overrun(void) {
    memset(hidden(malloc(24)), 0xff, 64);
    hidden(malloc(4000));
}
static void fortified(void) {
    char name[8];
    __builtin___strcpy_chk(name, hidden("much too long a name"), sizeof name);
    hidden(name);
}
static void large_descriptor(void) {
    extern long __fdelt_chk(long);
    sink = __fdelt_chk(number(5000));
}
static void stale_jump(void) {
    extern void __longjmp_chk(jmp_buf, int);
    static jmp_buf back;
    static int depth;
    volatile char padding[512] = {0};
    if (depth++ == 0) {
        stale_jump();
        __longjmp_chk(back, 1 + padding[0]);
    }
    setjmp(back);
}
static void garbage_mutex(void) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    lock.__data.__owner = 77;
    in_thread(hidden, 1 << 16);
    pthread_mutex_lock(&lock);
}
static void gives_up(void) {
    fputs("cannot open /dev/can0\n", stderr);
    abort();
}

/* Stacks and jumps */

static void huge_array(void) {
    volatile char line[number(1L << 30)];
    line[0] = 1;
    sink = number(line[0]);
}
static void negative_array(void) {
    volatile char *line = alloca((unsigned)number(-5));
    line[0] = 1;
    sink = number(line[0]);
}
static void large_local(void) {
    volatile char image[16 << 20];
    image[0] = 1;
    sink = number(image[0]);
}
static void *prints(void *unused) {
    volatile char most[12000];
    most[0] = 0;
    fprintf(stderr, "%f\n", 1.5 + most[0]);
    return unused;
}
static void small_stack(void) { in_thread(prints, 16384); }
OPAQUE static long walk(long depth) { return depth ? number(walk(depth - 1)) + 1 : value_of(NULL); }
static void deep_null(void) { sink = walk(500); }
static void past_the_stack(void) {
    volatile char line[16];
    for (long at = 0;; at++)
        sink += ((volatile char *)hidden((char *)line))[at];
}
OPAQUE static void copy_name(const char *name, size_t size) {
    char copy[8];
    memcpy(hidden(copy), name, size);
}
static void smashed_return(void) { copy_name("AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA", 48); }
static void zeroed_return(void) { copy_name(calloc(1, 48), 48); }
static void null_callback(void) {
    struct device *device = hidden(calloc(1, sizeof *device));
    device->on_data();
    sink++;
}
static void text_over_callback(void) {
    struct device *device = calloc(2, sizeof *device);
    memcpy(hidden(device), "0123456789abcdefghijklmnop", 26);
    device->on_data();
    sink++;
}
static void data_called(void) {
    void (*handler)(void) = hidden(calloc(1, 16));
    handler();
    sink++;
}
static void unloaded(void) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    double (*cosine)(double) = dlsym(library, "cos");
    dlclose(library);
    sink = cosine(1);
}

/* Arithmetic and traps */

static void modulo_zero(void) {
    int slots = number(0), key = number(7);
    sink = key % slots;
}
static void lowest_by_minus_one(void) {
    int lowest = number(INT_MIN), step = number(-1);
    sink = lowest / step;
}
static void innocent_zero(void) {
    int lowest = number(INT_MIN), zero = number(0);
    sink = 1.0 / zero + lowest / (int)number(-1);
}
static void trap(void) { __builtin_trap(); }
static void port_output(void) {
#ifdef __x86_64__
    __asm__ volatile("outb %al, $0x80");
#endif
}

/* Signals and phases */

static void aborts(int signal_number) { abort(); }
static void faults(int signal_number) { sink = value_of(no_node); }
static void raises_on_return(int signal_number) {
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}
static void handler_aborts(void) {
    signal(SIGSEGV, aborts);
    sink = value_of(NULL);
}
static void handler_faults(void) {
    signal(SIGFPE, faults);
    modulo_zero();
}
static void handler_returns(void) {
    signal(SIGSEGV, raises_on_return);
    sink = value_of(NULL);
}
static void handler_after_assert(void) {
    signal(SIGABRT, faults);
    assert(sink == 99);
}
static void handler_after_overflow(void) {
    static char spare[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = aborts, .sa_flags = SA_ONSTACK}, NULL);
    large_local();
}
static void alarm_faults(void) {
    signal(SIGALRM, faults);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    for (;;) pause();
}
static void watchdog_aborts(void) {
    signal(SIGALRM, aborts);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    for (;;) sink++;
}
static void clean_up(void) { sink = value_of(no_node); }
static void at_exit(void) { atexit(clean_up); }
static void calls_exit(void) {
    atexit(clean_up);
    exit(2);
}
static void closed_pipe(void) {
    int ends[2];
    pipe(ends);
    close(ends[0]);
    sink = write(ends[1], "x", 1);
}
__attribute__((constructor)) static void set_up(int count, char **words) {
    if (count > 1 && !strcmp(words[1], "set_up"))
        sink = value_of(no_node);
}

#define CASE(name) if (!strcmp(words[1], #name)) ((void (*)(void))hidden(name))();

int main(int count, char **words) {
    CASE(null_member) CASE(null_far) CASE(null_index) CASE(innocent_null) CASE(small_number) CASE(minus_one)
    CASE(poisoned) CASE(filled) CASE(text_over_pointer) CASE(cut_pointer) CASE(freed_list) CASE(freed_large)
    CASE(negative_index) CASE(past_the_end) CASE(unterminated) CASE(literal) CASE(read_only_map)
    CASE(truncated_map) CASE(format_number) CASE(null_file) CASE(null_copy) CASE(allowed_null)
    CASE(negative_length) CASE(free_twice) CASE(free_inside) CASE(free_wild) CASE(heap_overrun) CASE(fortified)
    CASE(large_descriptor) CASE(stale_jump) CASE(garbage_mutex) CASE(gives_up) CASE(huge_array)
    CASE(negative_array) CASE(large_local) CASE(small_stack) CASE(deep_null) CASE(past_the_stack)
    CASE(smashed_return) CASE(zeroed_return) CASE(null_callback) CASE(text_over_callback) CASE(data_called)
    CASE(unloaded) CASE(modulo_zero) CASE(lowest_by_minus_one) CASE(innocent_zero) CASE(trap)
    CASE(handler_aborts) CASE(handler_faults) CASE(handler_returns) CASE(handler_after_assert)
    CASE(handler_after_overflow) CASE(alarm_faults) CASE(watchdog_aborts) CASE(at_exit) CASE(calls_exit)
    CASE(closed_pipe) CASE(port_output) CASE(word_for_pointer) CASE(scanned_value)
    return 0;
}
