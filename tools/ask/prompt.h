/* The questions of a run as a person sees and answers them, one at a time. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "tools/ask/console.h"

struct prompt_question {
    long id;
    char *target; /* with its port */
    char *entry;  /* for allowedDomains */
    char *program;
};

struct prompt {
    int channel;
    int screen; /* the real terminal, which is in raw mode while a question is shown */
    const struct console_settings *settings;
    bool is_shown; /* the first question is */
    ARRAY(struct prompt_question) questions;
    struct buffer heard;
    struct buffer typed;
};

/* Reads what the supervisor has sent. At its end the channel is closed. */
void prompt_hear(struct prompt *prompt);

void prompt_show(struct prompt *prompt);
void prompt_take_key(struct prompt *prompt, char key);

/* Answers the first question with "no". */
void prompt_refuse(struct prompt *prompt);
