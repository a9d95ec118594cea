#include "supervisor/core/session.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"

#include <sched.h>
#include <signal.h>

enum {
    THREAD_STACK_SIZE = 512 << 10,
};

void session_fail(struct session *session, const char *format, ...)
{
    if (atomic_exchange(&session->failed, true))
        return;
    AUTO_BUFFER struct buffer reason = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&reason, format, arguments);
    va_end(arguments);
    complain("%s", buffer_text(&reason));
    /* This is what the main thread waits for. */
    kill(getpid(), SIGCHLD);
}

void session_note_cap(struct session *session, size_t most, const char *what)
{
    AUTO_FREE char *line = text_format("stile: the run met stile's limit of %zu %s\n", most, what);
    LOCKED(&session->caps_lock);
    if (!session->options->quiet && !strstr(buffer_text(&session->caps_met), line))
        buffer_add(&session->caps_met, line);
}

void thread_stay_on_core(bool stays)
{
    static _Thread_local bool is_staying;
    static _Thread_local cpu_set_t cores;
    if (stays == is_staying)
        return;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (!stays || sched_getaffinity(0, sizeof(cores), &cores) == 0)
        (void)sched_setaffinity(0, sizeof(cores), stays ? &one : &cores);
    is_staying = stays;
}

/* The keeper blocked every signal but the faults, and threads inherit that. */
int thread_start(void *(*body)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    thread_stay_on_core(false);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int error = pthread_create(&thread, &attributes, body, argument);
    pthread_attr_destroy(&attributes);
    return -error;
}
