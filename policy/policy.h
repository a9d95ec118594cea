/*
 * Settings in, verdicts out. A builder gathers rules, and may read files to do so. The policy that
 * it compiles is immutable: deciding makes no system call and is safe from any thread.
 *
 * Paths given to a policy are absolute and resolved, of any length, with no "." or "..".
 */
#pragma once

#include "policy/relay.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct policy;
struct policy_builder;

/* The list that a rule stands in. */
enum rule_kind {
    RULE_IMPLICIT, /* in no list: a default, or a guard of the supervisor */
    RULE_ALLOW_WRITE,
    RULE_DENY_WRITE,
    RULE_DENY_DELETE,
    RULE_ALLOW_READ,
    RULE_DENY_READ,
    RULE_SECRET,  /* unreadable, and nothing reopens it */
    RULE_SCRATCH, /* a shared folder in which the run may make entries, and change only those */
    RULE_PRIVATE, /* the run's own folder: readable and writable whatever else is denied */
    RULE_ALLOW_PROTECTED,
    RULE_ALLOW_DOMAIN,
    RULE_DENY_DOMAIN,
    RULE_DENY_ADDRESS,
    RULE_ALLOW_SOCKET,
    RULE_ALLOW_PORT,
    RULE_DENY_VARIABLE,
};

struct rule {
    enum rule_kind kind;
    const char *text;   /* as the user wrote it; for an implicit rule, a few words that name it */
    const char *source; /* "FILE:LINE", a flag's name, "default profile" or "built-in" */
    const char *path;   /* a path rule made absolute, up to its first glob component; else NULL */
    bool is_glob;       /* for a domain: it is "*" */
    bool is_device;     /* a built-in grant to open a device, which is no leave to alter its node */
    bool is_missing;    /* a credential store that was not there at the start */
    const char *flag; /* for a refusal: the flag that, given the target, would allow it; or NULL */
    const char *advice; /* for a refusal: the reason, or what else would change it; or NULL */
};

/* The rule is never NULL, and lives as long as the policy. */
struct verdict {
    bool allow;
    const struct rule *rule;
};

/* Settings that are not lists. */
struct policy_switches {
    bool files_disabled;
    bool allow_git_config;
    bool strict;
    bool allow_local_binding;
    bool strict_allowlist;
    bool require_host_match; /* true at first */
    bool allow_plaintext_inject;
    /* What settings ask for, and whoever gathers them is to add. */
    bool default_profile;
    uint32_t presets; /* a bit for each row of that table */
};

/* Building. A function that fails returns a negative errno, and policy_builder_error says why. */

enum {
    POLICY_MAX_SETTINGS_SIZE = 8 << 20,
    POLICY_MAX_RULES = 100000, /* as written in settings and flags */
    POLICY_MAX_RULE_LENGTH = 4096,
    POLICY_MAX_COMPONENTS = 2000000,  /* over all paths, made absolute */
    POLICY_MAX_PATH_BYTES = 64 << 20, /* likewise */
};

/* `cwd` is absolute and resolved. `home` may pass through links, or be NULL. */
struct policy_builder *policy_builder_new(const char *cwd, const char *home);
void policy_builder_free(struct policy_builder *builder);
const char *policy_builder_error(const struct policy_builder *builder);

/* What was accepted but deserves a word. NULL past the last. */
const char *policy_builder_warning(const struct policy_builder *builder, size_t index);

struct policy_switches *policy_builder_switches(struct policy_builder *builder);

/* Adds a rule spelled as in a settings file: a path or glob, a domain, a port or a name. */
int policy_add_rule(struct policy_builder *builder, enum rule_kind kind, const char *text,
                    const char *source);

/* Adds settings. `name` stands for them in messages. A file is also denied to the run's writes. */
int policy_add_settings(struct policy_builder *builder, const char *name, const char *json,
                        size_t length);
int policy_add_settings_file(struct policy_builder *builder, const char *path);

/*
 * Adds what applies when no settings are named. Add it last: it warns of what is not granted. It
 * looks for credential stores by this process's environment and account, too.
 */
int policy_add_default_profile(struct policy_builder *builder);

/* Whether a path is a credential store of the default profile, lies in one or holds one. */
bool policy_touches_credentials(const char *path, const char *home);

/* Adds what always applies. The folders are stile's own; either may be NULL. */
int policy_add_builtins(struct policy_builder *builder, const char *config_folder,
                        const char *state_folder);

/* Adds a rule for one absolute path, which is never read as a glob. */
int policy_add_literal(struct policy_builder *builder, enum rule_kind kind, const char *path,
                       const char *source);

/* Makes the real file behind a mask unreadable and unchangeable. */
int policy_add_masked_file(struct policy_builder *builder, const char *path, const char *source);

/* The policy does not depend on the builder, which may be freed, or added to and compiled again. */
int policy_compile(struct policy_builder *builder, struct policy **policy);
void policy_free(struct policy *policy);

/* What a policy holds. A rule that passes through a symlink is listed once for each place. */

size_t policy_rule_count(const struct policy *policy);
const struct rule *policy_rule(const struct policy *policy, size_t index);
const struct policy_switches *policy_switches(const struct policy *policy);
const char *policy_cwd(const struct policy *policy);
const char *policy_home(const struct policy *policy); /* resolved; NULL if there is none */

/* Files. */

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_DELETE,  /* as a write, and denyDelete applies */
    ACCESS_MKDIR,   /* as a write, but a missing parent of a grant is allowed too */
    ACCESS_SYMLINK, /* as a write, but not where a link would lead a write deny's path elsewhere */
};

/*
 * A change allowed by a RULE_SCRATCH holds only if the run made, or is now making, the entry
 * directly below that rule's path; the caller knows that. Any other grant is preferred to it.
 */
struct verdict policy_check_path(const struct policy *policy, enum access access, const char *path);

/* Whether every path below `from` gets the same verdicts as its counterpart below `to`. */
bool policy_same_below(const struct policy *policy, const char *from, const char *to);

/* Whether the rules might let the run make an entry directly in this folder. */
bool policy_may_create_in(const struct policy *policy, const char *folder);

enum coverage {
    COVERS_NOTHING,
    COVERS_PART,
    COVERS_ALL,
};

/* How much at and below a path is readable, if no glob denied and every glob allowed its folder. */
enum coverage policy_read_coverage(const struct policy *policy, const char *path);

/* The rule that keeps read verdicts from being fixed on inodes at the start, or NULL if none does.
 */
const struct rule *policy_dynamic_read_rule(const struct policy *policy);

/* Network. Names are compared without regard to case or a trailing dot. */

/* An IPv4 address is held in its IPv4-mapped form. */
struct endpoint {
    struct in6_addr address;
    uint16_t port; /* in host order */
};

enum {
    POLICY_ANY_PORT = -1,
};

/* Whether a name may be reached on a port. With POLICY_ANY_PORT: whether it may be looked up. */
struct verdict policy_check_name(const struct policy *policy, const char *name, int port);

/*
 * Whether an endpoint is listed for itself: by address, block, "*", "localhost" or allowLocalPorts.
 * If no list names it, the refusal's rule is a RULE_IMPLICIT, and a name may still lead there.
 * "*" and wide blocks leave out what no name may lead to, but for the host's own addresses: where
 * the allowing rule `is_glob`, ask policy_check_resolved too.
 */
struct verdict policy_check_address(const struct policy *policy, const struct endpoint *endpoint);

/* Whether a refusal by one of the two functions above only means that no list names the host. */
bool policy_is_unlisted(struct verdict verdict);

/* A policy for hosts alone: the domain lists of `lists`, and the other host rules of `base`. */
struct policy *policy_swap_domains(const struct policy *base, const struct policy_builder *lists);

/* Whether an allowed name may lead to an address. The caller knows the host's own addresses. */
struct verdict policy_check_resolved(const struct policy *policy, const struct in6_addr *address,
                                     const struct in6_addr *host_addresses, size_t count);

/* Whether a Unix socket that the run did not open may be reached. An abstract name is "@name". */
struct verdict policy_check_socket(const struct policy *policy, const char *path);

/* Whether ignoreViolations keeps a refusal out of the summary. */
bool policy_is_muted(const struct policy *policy, const char *command, const char *target);
