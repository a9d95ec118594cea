/* The credential stores that credentials.json lists, and the variables that move them. */
#pragma once

#include "policy/base/arena.h"

#include <stdbool.h>

struct listed_store {
    const char *path;     /* starts with "~/", "/" or "$XDG_RUNTIME_DIR/" */
    size_t folder_length; /* of the folder that it is listed under */
    bool in_agent_folder; /* that folder belongs to a coding agent */
    bool is_large;
};

struct listed_variable {
    const char *name;
    const char *suffix;   /* what its tool appends to the value; may be empty */
    const char *replaces; /* the usual path that it overrides; empty if there is none */
};

struct credential_list {
    ARRAY(struct listed_store) stores;
    ARRAY(struct listed_variable) variables;
};

/* Parsed once, and kept for the life of the process. */
const struct credential_list *credential_list(void);

/* A variable's value, or NULL if it moves nothing. */
const char *credential_list_value(const struct listed_variable *variable);

/* As path_is_within, for paths as the list spells them. The folder "" holds the absolute ones. */
bool credential_list_is_within(const char *path, const char *folder);
