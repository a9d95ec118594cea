/*
 * The rules that are part of stile, and are in no settings file. Code knows them by id. An audit
 * log knows them by their text, which is therefore part of its format and must not change.
 */
#pragma once

#include "policy/policy.h"

enum builtin {
    BUILTIN_NONE, /* the id of every other rule */
    BUILTIN_NO_READ_RULE,
    BUILTIN_NOT_WRITABLE,
    BUILTIN_CREDENTIAL_STORE,
    BUILTIN_OWN_DESCRIPTOR,
    BUILTIN_OWN_PROCESS,
    BUILTIN_AUDIT_LOG,
    BUILTIN_FOREIGN_SCRATCH,
    BUILTIN_SCRATCH_CAP,
    BUILTIN_DEVICE_WRITE,
    BUILTIN_DEVICE_READ,
    BUILTIN_DEVICE_CHANGE,
    BUILTIN_OUTSIDE_PROCESS_FILE,
    BUILTIN_KERNEL_FILE,
    BUILTIN_UNLISTABLE_FOLDER,
    BUILTIN_PROTECTED_NAME,
    BUILTIN_NAMES_UNSEARCHABLE,
    BUILTIN_PROTECTED_ROOT,
    /* From here to GUARD_CAP, the git guard's. Replay relies on this range. */
    BUILTIN_GIT_HOOKS, /* from here to BUILTIN_GUARD_CAP: the git guard's */
    BUILTIN_GIT_CONFIG,
    BUILTIN_GIT_POINTER,
    BUILTIN_GIT_STEPS,
    BUILTIN_GIT_HOOK_SETTINGS,
    BUILTIN_GIT_REMOTE_FILE,
    BUILTIN_GIT_TOO_MANY,
    BUILTIN_GIT_INDEX,
    BUILTIN_GIT_OWN_CONFIG,
    BUILTIN_GIT_UNKNOWN,
    BUILTIN_GIT_HOOK_MANAGER,
    BUILTIN_GIT_STAGED_FILE,
    BUILTIN_GIT_INPUT_FILE,
    BUILTIN_GIT_SYMLINK,
    BUILTIN_GUARD_CAP,
    BUILTIN_UNDO_UNSAVED,
    BUILTIN_UNDO_LIMIT,
    BUILTIN_UNDO_JOURNAL_CAP,
    BUILTIN_UNDO_DISK_FULL,
    BUILTIN_FOREIGN_IPC,
    BUILTIN_OUTSIDE_PROCESS,
    BUILTIN_SOCKET_NOT_LISTED,
    BUILTIN_HOST_NOT_LISTED,
    /* From here to METADATA, kinds of address. Replay relies on this range. */
    BUILTIN_ORDINARY_ADDRESS, /* from here to BUILTIN_METADATA: kinds of address */
    BUILTIN_LOOPBACK,
    BUILTIN_UNSPECIFIED,
    BUILTIN_LINK_LOCAL,
    BUILTIN_MULTICAST,
    BUILTIN_METADATA,
    BUILTIN_HOST_ADDRESS,
    BUILTIN_ADDRESSES_UNKNOWN,
    BUILTIN_OWN_SERVER,
    BUILTIN_OWN_SOCKET,
    BUILTIN_NOT_A_HOST_NAME,
    BUILTIN_LOOPBACK_ONLY,
    BUILTIN_LOCAL_BINDING,
    BUILTIN_NAME_SERVER_PORT,
    BUILTIN_PROXY_PORT,
    BUILTIN_UNSUPPORTED_SOCKET,
    BUILTIN_PROXY_ITSELF,
    BUILTIN_PROXY_UNUSABLE,
    BUILTIN_NO_QUIC,
    BUILTIN_ONLY_STREAMS,
    BUILTIN_ENDED_BY_RELAY,
    BUILTIN_NETWORK_CAP,
    /* Only `stile explain` shows these. */
    BUILTIN_OWN_RESOLVER,
    BUILTIN_GIT_CONTENTS_UNKNOWN,
    BUILTIN_MASKED_FILE,
    BUILTIN_WORKING_DIRECTORY,
    BUILTIN_COUNT,
};

extern const struct rule builtin_rules[BUILTIN_COUNT];

#define BUILTIN(name) (&builtin_rules[BUILTIN_##name])

/* The id of a logged rule. If several rules share the text, gives the first. */
enum builtin builtin_from_log(const char *text, const char *source);
