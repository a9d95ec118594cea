/* The labels that path rules leave on the automaton's nodes. The value is always the clause. */
#pragma once

enum label {
    /* Where a rule matches. These hold for everything below as well. */
    AT_PRIVATE,
    AT_SCRATCH,
    AT_WRITE,
    AT_NO_WRITE,
    AT_NO_DELETE,
    AT_SOCKET,
    AT_STORE,
    AT_SECRET,
    AT_SECRET_GLOB,
    AT_HIDDEN,
    AT_HIDDEN_GLOB,
    AT_OPEN,
    AT_OPEN_GLOB,
    /* Where a rule matches that covers nothing below. */
    ONLY_DEVICE,
    ONLY_WRITE,
    ONLY_SOCKET,
    ONLY_OPEN_GLOB,
    /* On the way to a rule. */
    ABOVE_GRANT,
    ABOVE_NO_CHANGE,
    ABOVE_HIDDEN,
    ABOVE_OPEN,
    ABOVE_PRIVATE,
    FOLDER_OF_OPEN_GLOB,
    FOLDER_TO_CREATE_IN,
};

#define LABEL(label) (1U << (label))
#define INHERITED_LABELS (LABEL(ONLY_DEVICE) - 1)
