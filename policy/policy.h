/*
 * Compiles settings into a policy, which allows or denies paths and hosts. A builder gathers the
 * rules, and may read files to do so. A policy is immutable: a check makes no system call and is
 * safe from any thread.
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

/* The list that a rule belongs to. RULE_ALLOW_WRITE to RULE_PRIVATE hold paths. */
enum rule_kind {
    RULE_IMPLICIT, /* in no list: a default, or a guard of the supervisor */
    RULE_ALLOW_WRITE,
    RULE_DENY_WRITE,
    RULE_DENY_DELETE,
    RULE_ALLOW_READ,
    RULE_DENY_READ,
    RULE_BLANK_READ, /* a path that cannot be read or changed; a run opens it as an empty file */
    RULE_SECRET,     /* unreadable, whatever allows there are */
    RULE_SCRATCH,    /* a shared folder in which the run may make entries, and change only those */
    RULE_PRIVATE,    /* the run's own folder: readable and writable whatever else is denied */
    RULE_ALLOW_PROTECTED,
    RULE_AUDIT_READ, /* a path pattern, kept as written. It changes no verdict */
    RULE_ALLOW_DOMAIN,
    RULE_DENY_DOMAIN,
    RULE_DENY_ADDRESS,
    RULE_ALLOW_SOCKET,
    RULE_ALLOW_PORT,
    RULE_DENY_VARIABLE,  /* a name, or a pattern such as "*_TOKEN" */
    RULE_ALLOW_VARIABLE, /* likewise, or NAME=VALUE, of which the rule's text keeps the name */
    RULE_ALLOW_URL_READ, /* these five hold "host[:port][/path]": see policy/net/url_rule.h */
    RULE_ALLOW_URL_WRITE,
    RULE_DENY_URL_READ,
    RULE_DENY_URL_WRITE,
    RULE_DOWNLOAD_POST, /* a POST that download_only lets pass; it admits no host */
    RULE_KIND_COUNT,
};

struct rule {
    enum rule_kind kind;
    const char *text;   /* as the user wrote it; for an implicit rule, a few words that name it */
    const char *source; /* "FILE:LINE", a flag's name, "default profile" or "built-in" */
    const char *path;   /* a path rule made absolute, up to its first glob component; else NULL */
    bool is_glob;       /* for a domain: it is "*" */
    bool is_device;     /* a built-in grant to open a device, but not to change its node */
    bool is_throwaway;  /* a RULE_PRIVATE of the user's, which yields to denies */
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
    /* Settings only request these two. The caller must add the profile and the presets. */
    bool default_profile;
    uint32_t presets;  /* a bit for each row of stile's table of presets */
    bool report_reads; /* filesystem.reportReads, which counts only if it was given */
    bool has_report_reads;
    bool project; /* a request too: the caller finds the top, and gives it as `cwd` */
    bool isolate; /* the run is kept apart from the user's files and from other runs */
    bool clear_env;
    bool download_only; /* policy_add_builtins then turns TLS termination on */
};

/* Building. A function that fails returns a negative errno, and policy_builder_error says why. */

enum {
    POLICY_MAX_SETTINGS_SIZE = 8 << 20,
    POLICY_MAX_RULES = 100000,       /* as written in settings and flags */
    POLICY_MAX_REQUEST_RULES = 1000, /* each request is tried against them all */
    POLICY_MAX_RULE_LENGTH = 4096,
    POLICY_MAX_COMPONENTS = 2000000,  /* over all paths, made absolute */
    POLICY_MAX_PATH_BYTES = 64 << 20, /* likewise */
};

/* `cwd` is absolute and resolved. `home` may pass through links, or be NULL. */
struct policy_builder *policy_builder_new(const char *cwd, const char *home);
void policy_builder_free(struct policy_builder *builder);
const char *policy_builder_error(const struct policy_builder *builder);

/* Warnings about settings that were accepted. NULL past the last. */
const char *policy_builder_warning(const struct policy_builder *builder, size_t index);

struct policy_switches *policy_builder_switches(struct policy_builder *builder);

/* Adds a rule spelled as in a settings file: a path or glob, a domain, a port or a name. */
int policy_add_rule(struct policy_builder *builder, enum rule_kind kind, const char *text,
                    const char *source);

/* Adds settings, called `name` in messages. The second also denies writes to the file. */
int policy_add_settings(struct policy_builder *builder, const char *name, const char *json,
                        size_t length);
int policy_add_settings_file(struct policy_builder *builder, const char *path);

/*
 * Adds the rules that apply when no settings are named. Add them last, since this warns if no rule
 * grants the working directory. It also uses this process's environment and account to find
 * credential stores.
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

/* A policy's contents. A rule that passes through a symlink is listed once for each path. */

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
    ACCESS_SYMLINK, /* as a write, but not on the way to a write deny, which it would redirect */
    ACCESS_LIST,    /* as a read, but of a folder, to which blankRead does not apply */
};

/*
 * When a RULE_SCRATCH allows a change, the caller must still check that the run made, or is now
 * making, the entry directly below that rule's path. Any other grant that fits is returned first.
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

/* How much of a tree is readable, ignoring deny globs. An allow glob opens its whole folder. */
enum coverage policy_read_coverage(const struct policy *policy, const char *path);

/* The rule that stops Landlock from enforcing reads by inode from the start, or NULL. */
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
 * Whether an endpoint is allowed directly: by address, block, "*", "localhost" or allowLocalPorts.
 * If no list names it, the refusal's rule is a RULE_IMPLICIT, and an allowed name may still resolve
 * to it. "*" and wide blocks exclude reserved addresses. They cannot exclude the host's own, so if
 * the allowing rule `is_glob`, call policy_check_resolved too.
 */
struct verdict policy_check_address(const struct policy *policy, const struct endpoint *endpoint);

/* Whether a refusal by one of the two functions above only means that no list names the host. */
bool policy_is_unlisted(struct verdict verdict);

/* A policy for hosts alone: the domain lists of `lists`, and the other host rules of `base`. */
struct policy *policy_swap_domains(const struct policy *base, const struct policy_builder *lists);

/* Whether an allowed name may resolve to an address. The caller supplies the host's own. */
struct verdict policy_check_resolved(const struct policy *policy, const struct in6_addr *address,
                                     const struct in6_addr *host_addresses, size_t count);

/* Whether a Unix socket that the run did not open may be reached. An abstract name is "@name". */
struct verdict policy_check_socket(const struct policy *policy, const char *path);

/* Whether ignoreViolations keeps a refusal out of the summary. */
bool policy_is_muted(const struct policy *policy, const char *command, const char *target);
