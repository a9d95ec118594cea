/*
 * Presets: the hosts that a tool needs, and variables that point it at a cache of stile's own. Each
 * is one of the JSON files in this folder, with these keys:
 *
 *   summary       the tools that it is for
 *   hosts         as in allowedDomains
 *   sharedHosts   likewise, but they serve others too, so a refusal alone does not suggest it
 *   manifests     the file names, or globs, for which `auto` chooses it
 *   mentions      for a file name, the texts in it for which `auto` chooses it
 *   with          the presets that come with it. `auto` leaves out github
 *   variables     set for the run; "$CACHE" stands for the cache
 *   options       likewise, but added as one more word to what the variable holds
 *   links         symlinks in the cache to the user's own files. A last "*" links each entry
 *   linksOutsideHome  likewise, for a project that is not below the home folder
 *   own           the names that a "*" does not link
 *   copies        files in the cache that are copied from the user's own when those are newer
 *   link          a name in the cache that is made a symlink to the cache itself
 *   configFolder  a folder in ~/.config without which the tool stops. It is made, but not granted
 *   folders       likewise in the home folder, where the tool would be refused for making them
 *   emptyFiles    likewise, files that it must be able to read
 *   replaces      the paths that the tool no longer writes once it has those variables
 *   unreported    as in ignoreViolations: what the tool tries, and does as well without.
 *                 A first "~" is the home folder
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/policy.h"

struct preset_variables;

struct preset {
    const char *name;  /* for --preset */
    const char *group; /* the name of its cache. Rows that share one are adjacent */
    const char *json;
    /* A preset without JSON has no cache. These add it, and answer for preset_covers_path. */
    int (*add)(struct policy_builder *builder, const char *source, struct preset_variables *out);
    bool (*covers)(const char *path, const char *home);
};

/* Ends with a row that has no name. */
extern const struct preset presets[];

const struct preset *preset_find(const char *name);

/* A set of presets has a bit for each row, as in policy_switches. */
static inline uint32_t preset_bit(const struct preset *preset)
{
    return 1U << (preset - presets);
}

/* Whether the preset allows a host, given as a name without a port. */
bool preset_covers_host(const struct preset *preset, const char *host);

/* Whether the preset redirects writes to this absolute path into its cache. `home` may be NULL. */
bool preset_covers_path(const struct preset *preset, const char *path, const char *home);

/*
 * The preset to advise for a refused host, or for a refused file or socket; or NULL. Of several,
 * one that the manifests in the folder `project` call for. `project` may be NULL. Thread-safe.
 */
const struct preset *preset_for_host(const char *host, const char *project);
const struct preset *preset_for_path(const char *path, const char *home, const char *project);

struct preset_variable {
    const char *name;
    const char *value;
    const char *source;
    bool appends; /* the value is appended to the variable, after a space */
};

/* Zeroed, it is empty. The strings live as long as the builder. The owner frees `list.items`. */
struct preset_variables {
    ARRAY(struct preset_variable) list;
};

/*
 * Adds the rules of the presets that the builder's switches name, and lists the variables that the
 * run needs. Makes each cache: a folder below `caches` for this group and working directory, so
 * that no project can poison another's. The switches then name all that was added.
 */
int preset_add_chosen(struct policy_builder *builder, const char *caches,
                      struct preset_variables *variables);

/* Under downloadOnly, adds the POSTs that any preset lists, chosen or not. They admit no host. */
int preset_add_download_posts(struct policy_builder *builder);

/*
 * gh and glab stop at a folder of settings that they cannot read. If the default profile has hidden
 * one, this lists a variable that names an empty one. Call it once all rules are added.
 */
void preset_replace_hidden_logins(struct policy_builder *builder,
                                  struct preset_variables *variables);

/* Puts the variables into this process's environment, from which a run takes its own. */
void preset_set_variables(const struct preset_variables *variables);

/* An isolated run keeps no cache, so its variables still say "$CACHE". This fills in `folder`. */
void preset_place_caches(const char *folder);

/* As getenv, but the value from before any preset replaced it: where the user's own files are. */
const char *preset_getenv(const char *name);
