/* The questions of a run as a person sees and answers them, one at a time. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"

struct prompt_question {
    long id;
    char *target; /* a host with its port, or a quoted path */
    char *entry;  /* for allowedDomains; NULL for a write */
    char *program;
    bool offers_folder;
    bool is_in_session;
};

struct prompt {
    int channel;
    int screen; /* the real terminal, which is in raw mode while a question is shown */
    const char *settings_path; /* as console_start takes these two */
    bool uses_settings;
    bool is_shown; /* the first question is on the screen */
    ARRAY(struct prompt_question) questions;
    struct buffer received;
    struct buffer typed;
};

/* Reads what the supervisor has sent. Closes the channel at end of file. */
void prompt_receive(struct prompt *prompt);

void prompt_show(struct prompt *prompt);
void prompt_take_key(struct prompt *prompt, char key);

/* Sends the supervisor an answer to the first question, such as "no", and drops the question. */
void prompt_answer(struct prompt *prompt, const char *answer);
