/* slogf, which writes to a buffer of slog2 that it registers on first use. */
#include "../library.h"

#include <sys/slog.h>
#include <sys/slog2.h>

static slog2_buffer_t buffer;

static void register_buffer(void)
{
    slog2_buffer_set_config_t set = {.num_buffers = 1,
                                     .buffer_set_name = program_invocation_short_name,
                                     .verbosity_level = SLOG2_DEBUG2,
                                     .buffer_config = {{"slog", 1}}};
    slog2_register(&set, &buffer, 0);
}

int vslogf(int code, int severity, const char *format, va_list arguments)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_buffer);
    return vslog2f(buffer, (uint16_t)code, (uint8_t)severity, format, arguments);
}

int slogf(int code, int severity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int result = vslogf(code, severity, format, arguments);
    va_end(arguments);
    return result;
}
