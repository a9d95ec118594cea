/*
 * The commands of one run, as a tree, from its `exec` and `fork` records. A command is one exec.
 * It lies below the command that its process, or else its parent, was running. A process that only
 * forked goes on as part of its parent's command. Nothing here recurses.
 */
#pragma once

#include "policy/base/map.h"
#include "tools/records/record.h"

/* Commands are numbered from 1 in the order of the log, so a parent comes before its children. */
struct logged_command {
    const char *program;
    const char *cwd;   /* "" if the log does not tell */
    const char *words; /* `word_count` strings, one after the other */
    const char *made;  /* the program or its script, if the run had written that; else NULL */
    int64_t time;
    uint32_t word_count;
    uint32_t parent, first_child, last_child, next_sibling; /* 0 for none */
    uint32_t depth;                                         /* 1 at the top */
    int pid;
    bool is_cut;  /* the log lacks some of its words */
    bool is_gone; /* `made` was no longer there at the end */

    /* For the views. */
    bool is_context; /* of no interest, except for what it did or started */
    bool is_shown;
    bool is_notable, leads_to_notable;
};

/* A zeroed tree is empty. Once there is a command, item 0 stands for the run itself. */
struct process_tree {
    ARRAY(struct logged_command) commands;
    struct map running; /* from a pid to the number of its command */
    struct map texts;   /* from some bytes to their one copy in the arena */
    struct arena arena;
};

void processes_free(struct process_tree *tree);

/* Call it for each record. Returns the command that the record starts or belongs to, or 0. */
uint32_t processes_apply(struct process_tree *tree, const struct record *record);

/* The next command when the tree is read from the top down. It starts from 0 and ends with 0. */
uint32_t processes_next(const struct process_tree *tree, uint32_t number);

/* Adds a command's words as a shell would take them: about `limit` bytes, and then "...". */
void processes_add_line(struct buffer *out, const struct logged_command *command, size_t limit);

/* The script that an `exec` gives to a well-known interpreter, or NULL. The caller frees it. */
char *processes_find_script(const struct record *exec);
