/* Clocks, as plain numbers. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Milliseconds on the monotonic clock, which deadlines are set by. */
static inline int64_t clock_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

/* The milliseconds left until a deadline, as poll takes them. INT64_MAX is none, and gives -1. */
static inline int clock_timeout(int64_t deadline)
{
    if (deadline == INT64_MAX)
        return -1;
    int64_t left = deadline - clock_ms();
    return left <= 0 ? 0 : left < INT_MAX ? (int)left : INT_MAX;
}

/* A time some milliseconds from now, as pthread_cond_clockwait takes it with CLOCK_MONOTONIC. */
static inline struct timespec clock_after(int64_t milliseconds)
{
    int64_t then = clock_ns(CLOCK_MONOTONIC) + milliseconds * 1000000;
    return (struct timespec){then / 1000000000, then % 1000000000};
}
