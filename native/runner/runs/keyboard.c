#include "keyboard.h"

#include <termios.h>

/* Beyond what the terminal itself holds. */
#define MAX_UNWRITTEN_BYTES 8192
/* Answers are in the spool, which must not grow for ever. */
#define MAX_ORDERS 1000000

static struct buffer unwritten;

bool keyboard_has_unwritten(void)
{
    return buffer_size(&unwritten) > 0;
}

void keyboard_write(int terminal)
{
    if (!buffer_flush(&unwritten, terminal))
        buffer_deinit(&unwritten);
}

static int signal_of(cc_t key, const struct termios *settings)
{
    if (!(settings->c_lflag & ISIG) || key == (cc_t)_POSIX_VDISABLE)
        return 0;
    return key == settings->c_cc[VINTR] ? SIGINT : key == settings->c_cc[VQUIT] ? SIGQUIT : 0;
}

/* Does for Ctrl+C and Ctrl+\ what a controlling terminal would, and returns the signal of the last one.
 * `used` counts the keys up to it.
 *
 * The program has no controlling terminal, since one would send SIGHUP to its children when it exits.
 * This way the keys also work when the terminal is full. */
static int take_signal_key(const struct frame *order, int terminal, size_t *used)
{
    struct termios settings;
    const char *name = ptsname(terminal);
    int signal = 0, theirs = name ? open(name, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC) : -1;
    *used = tcgetattr(theirs != -1 ? theirs : terminal, &settings) == 0 ? order->size : 0;
    while (*used > 0 && !(signal = signal_of((cc_t)order->data[*used - 1], &settings)))
        --*used;
    if (signal) {
        buffer_deinit(&unwritten);
        if (!(settings.c_lflag & NOFLSH))
            tcflush(theirs, TCIFLUSH);
        if (settings.c_lflag & ECHO)
            write_all(theirs, (char[]){'^', (char)(order->data[*used - 1] ^ 0x40)}, 2);
    }
    close_descriptor(&theirs);
    return signal;
}

static const char *take_text(const char *keys, size_t size, int terminal)
{
    if (terminal == -1)
        return "closed";
    if (buffer_size(&unwritten) + size > MAX_UNWRITTEN_BYTES)
        return "full";
    buffer_append(&unwritten, keys, size);
    keyboard_write(terminal);
    return "taken";
}

int keyboard_take(const struct frame *order, int terminal, struct spool *spool)
{
    static long orders;
    if (orders == MAX_ORDERS)
        return 0;
    orders++;
    size_t used = 0;
    int signal = terminal != -1 ? take_signal_key(order, terminal, &used) : 0;
    const char *answer = take_text(order->data + used, order->size - used, terminal);
    spool_add(spool, "typed", order->number, answer, strlen(answer));
    return signal;
}
