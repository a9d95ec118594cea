#include "supervisor/launch/ending.h"

#include "policy/base/clock.h"
#include "supervisor/launch/launch.h"
#include "supervisor/limits/limits.h"

#include <sys/param.h>

struct grace grace_new(int64_t kill_after, int64_t deadline)
{
    int64_t milliseconds = (kill_after + 999) / 1000;
    bool warns = kill_after && deadline != INT64_MAX;
    return (struct grace){milliseconds, warns ? deadline - kill_after / 1000 : INT64_MAX,
                          INT64_MAX};
}

void grace_hear(struct grace *grace, int signal)
{
    if (grace->milliseconds && grace->kill_at == INT64_MAX && launch_asks_to_end(signal))
        grace->kill_at = clock_ms() + grace->milliseconds;
}

bool grace_must_warn(struct grace *grace)
{
    if (clock_timeout(grace->warn_at) != 0)
        return false;
    grace->warn_at = INT64_MAX;
    return true;
}

bool grace_is_over(const struct grace *grace)
{
    return clock_timeout(grace->kill_at) == 0;
}

int grace_time_left(const struct grace *grace, int64_t deadline)
{
    return clock_timeout(MIN(deadline, MIN(grace->warn_at, grace->kill_at)));
}

void ending_note_usage(const struct command *command, struct outcome *outcome)
{
    if (!outcome)
        return;
    struct limits_outcome used = limits_outcome(command);
    outcome_set_limit(outcome, used.reason);
    outcome->cpu_microseconds = used.cpu_microseconds;
    outcome->peak_memory = used.peak_memory;
}
