#include "policy/advice/advisor.h"

#include "policy/advice/habits.h"
#include "policy/advice/places.h"
#include "policy/advice/safety.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/hooks.h"
#include "policy/names/protected.h"
#include "policy/net/domain.h"
#include "policy/presets/presets.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

void advice_free(struct advice *advice)
{
    buffer_free(&advice->argument);
    buffer_free(&advice->objection);
}

void advisor_free(struct advisor *advisor)
{
    map_clear(&advisor->folders);
}

void advice_add_pattern(struct buffer *out, const struct advice *advice, bool with_ending)
{
    const char *text = buffer_text(&advice->argument);
    bool is_glob = text[0] == '/' && (with_ending || strpbrk(text, "*?["));
    for (const char *at = text; *at; at++)
        buffer_format(out, is_glob && strchr("*?[", *at) ? "[%c]" : "%c", *at);
    buffer_add(out, with_ending ? advice->glob_ending : "");
}

static bool give(struct advice *advice, enum advice_kind kind, const char *argument)
{
    advice->kind = kind;
    buffer_add(&advice->argument, argument);
    return true;
}

static bool give_preset(const struct advisor *advisor, const struct preset *preset,
                        struct advice *advice)
{
    return preset && !(advisor->presets & preset_bit(preset)) &&
           give(advice, ADVICE_PRESET, preset->name);
}

/* Gives the grant unless it is forbidden, and notes any objection. */
static bool give_path(const struct advisor *advisor, enum advice_kind kind, const char *path,
                      struct advice *advice)
{
    enum rule_kind rule = kind == ADVICE_WRITE  ? RULE_ALLOW_WRITE
                          : kind == ADVICE_READ ? RULE_ALLOW_READ
                                                : RULE_ALLOW_SOCKET;
    if (safety_forbids(rule, path, advisor->home, &advice->objection))
        return false;
    const char *doubt = safety_doubt(rule, path, advisor->home);
    buffer_add(&advice->objection, doubt ?: "");
    advice->is_grave = safety_is_grave(doubt);
    return give(advice, kind, path);
}

static bool lies_in(const struct advisor *advisor, const char *path, const char *place)
{
    AUTO_FREE char *written = places_expand(place, advisor->home);
    AUTO_FREE char *resolved = written ? realpath(written, NULL) : NULL;
    if (written && strlen(written) > 1 && text_ends_with(written, "/"))
        written[strlen(written) - 1] = '\0';
    return written && written[0] == '/' && path_is_within(path, resolved ?: written);
}

/* The preset that uses the keys at this path through their agent, or NULL. */
static const char *find_agent(const struct advisor *advisor, const struct need *need)
{
    const char *path = need->subject;
    const char *name = path_last_name(path);
    if (need->kind == ADVICE_SOCKET &&
        (lies_in(advisor, path, "$SSH_AUTH_SOCK") || strcmp(name, "S.gpg-agent.ssh") == 0))
        return "ssh-agent";
    if (lies_in(advisor, path, "~/.gnupg") || lies_in(advisor, path, "$GNUPGHOME") ||
        (need->kind == ADVICE_SOCKET && strcmp(name, "S.gpg-agent") == 0))
        return "gpg";
    AUTO_BUFFER struct buffer why = {0};
    if (need->kind == ADVICE_READ && lies_in(advisor, path, "~/.ssh") &&
        (need->is_folder || safety_forbids(RULE_ALLOW_READ, path, advisor->home, &why)))
        return "ssh-agent";
    return NULL;
}

/* Whether the path belongs to an agent or a cache, for which only a preset is advised. */
static bool choose_preset(const struct advisor *advisor, const struct need *need,
                          struct advice *advice)
{
    const char *agent = find_agent(advisor, need);
    if (agent && !give_preset(advisor, preset_find(agent), advice))
        buffer_add(&advice->objection, "private keys stay with their agent");
    if (agent)
        return true;
    const struct preset *preset = preset_for_path(need->subject, advisor->home, advisor->cwd);
    if (give_preset(advisor, preset, advice))
        return true;
    bool is_cache = preset && need->kind == ADVICE_WRITE;
    if (is_cache)
        buffer_add(&advice->objection, "its tool later runs what is there, outside the sandbox; "
                                       "the preset's variables name another cache");
    return is_cache;
}

static bool choose_project(const struct advisor *advisor, const char *path, struct advice *advice)
{
    if (!advisor->may_widen_project || path_is_within(path, advisor->cwd))
        return false;
    AUTO_BUFFER struct buffer top = {0};
    for (buffer_add(&top, advisor->cwd); top.length > 1; path_pop(&top)) {
        AUTO_FREE char *marker = text_format("%s/.git", top.data);
        if (advisor->home && path_is_within(advisor->home, top.data))
            return false;
        if (access(marker, F_OK) == 0)
            return path_is_within(path, top.data) && give(advice, ADVICE_PROJECT, "");
    }
    return false;
}

/* Each folder is looked through once, however many names in it were refused. */
static const char *doubt_folder(struct advisor *advisor, const struct buffer *folder)
{
    const char **doubt = map_find(&advisor->folders, folder->data, folder->length);
    if (doubt)
        return *doubt;
    if (advisor->folders.count == ADVISOR_MAX_FOLDERS)
        map_clear(&advisor->folders);
    doubt = map_insert(&advisor->folders, folder->data, folder->length, sizeof(*doubt));
    return *doubt = safety_doubt(RULE_ALLOW_WRITE, folder->data, advisor->home);
}

/* Why the files that "STEM.*" matches now should not be granted, or NULL. */
static const char *doubt_matches(const struct advisor *advisor, const char *folder,
                                 const char *stem)
{
    AUTO_FREE char *start = text_format("%s.", path_last_name(stem));
    AUTO_DIR DIR *listing = opendir(folder);
    const char *doubt = NULL;
    for (const struct dirent *item; listing && !doubt && (item = readdir(listing));) {
        if (!text_starts_with(item->d_name, start))
            continue;
        AUTO_FREE char *path = text_format("%s/%s", folder[1] ? folder : "", item->d_name);
        doubt = safety_doubt(RULE_ALLOW_WRITE, path, advisor->home);
    }
    return doubt;
}

/* Grants "a.txt" and "a.txt.*", for a temporary name that was derived from "a.txt". */
static bool choose_stem(const struct advisor *advisor, const char *folder, const char *path,
                        struct advice *advice)
{
    const char *name = path_last_name(path);
    size_t length = habits_stem_length(name);
    AUTO_FREE char *stem = must(strndup(path, (size_t)(name - path) + length));
    struct stat status;
    if (!length || (lstat(stem, &status) == 0 && S_ISDIR(status.st_mode)))
        return false;
    if (!give_path(advisor, ADVICE_WRITE, stem, advice))
        return true;
    advice->glob_ending = ".*";
    const char *doubt = advice->objection.length ? NULL : doubt_matches(advisor, folder, stem);
    if (!doubt && !advice->objection.length && safety_stem_hits_place(stem, advisor->home))
        doubt = "a tool takes its login or its commands from there";
    if (doubt) {
        buffer_format(&advice->objection, "the glob matches another file, and %s", doubt);
        advice->is_grave = true;
    }
    return true;
}

/*
 * The program will go on to other names beside this one, so it needs the folder. If that is unsafe,
 * the names that share its stem may do. Returns false if the path itself is the best that is left.
 */
static bool choose_for_siblings(struct advisor *advisor, const char *path, bool is_random,
                                struct advice *advice)
{
    AUTO_BUFFER struct buffer folder = {0};
    AUTO_BUFFER struct buffer why = {0};
    buffer_add(&folder, path);
    path_pop(&folder);
    bool is_forbidden = safety_forbids(RULE_ALLOW_WRITE, folder.data, advisor->home, &why);
    const char *doubt = is_forbidden ? why.data : doubt_folder(advisor, &folder);
    if (!doubt)
        return give(advice, ADVICE_WRITE, folder.data);
    if (choose_stem(advisor, folder.data, path, advice))
        return true;
    if (!is_random)
        return false;
    buffer_format(&advice->objection, "the name is temporary, and as for its folder, %s", doubt);
    return is_forbidden || safety_is_grave(doubt) || give(advice, ADVICE_WRITE, folder.data);
}

/* A grant for such a file does nothing without --allow-protected, which is a deliberate step. */
static bool is_protected_file(const struct advisor *advisor, const char *path)
{
    struct protected_match match = {0};
    struct stat status;
    return protected_next(path, advisor->home, &match) && !match.is_partial && !path[match.end] &&
           (lstat(path, &status) < 0 || S_ISREG(status.st_mode));
}

/*
 * A missing parent of a grant may be made, so `mkdir -p ~/.config/tool` needs only the last name.
 */
static bool choose_on_the_way(const struct advisor *advisor, const struct need *need,
                              struct advice *advice)
{
    if (!need->goal || !path_is_within(need->goal, need->subject))
        return false;
    for (const char *end = need->goal + strlen(need->subject); *end && end[1];) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *folder = must(strndup(need->goal, (size_t)(end - need->goal)));
        struct advice deeper = {0};
        if (give_path(advisor, ADVICE_WRITE, folder, &deeper) && !deeper.objection.length) {
            advice_free(advice);
            *advice = deeper;
            return true;
        }
        advice_free(&deeper);
    }
    return false;
}

/* `rm -r` needs the whole tree that it was given, since its folders go last. */
static bool choose_tree(struct advisor *advisor, const struct need *need, struct advice *advice)
{
    if (!need->goal || !path_is_within(need->subject, need->goal))
        return false;
    AUTO_BUFFER struct buffer tree = {0};
    AUTO_BUFFER struct buffer why = {0};
    buffer_add(&tree, need->goal);
    return !safety_forbids(RULE_ALLOW_WRITE, tree.data, advisor->home, &why) &&
           !doubt_folder(advisor, &tree) && give(advice, ADVICE_WRITE, tree.data);
}

static void choose_write(struct advisor *advisor, const struct need *need, struct advice *advice)
{
    const char *path = need->subject;
    const char *name = path_last_name(path);
    if (choose_project(advisor, path, advice) || choose_tree(advisor, need, advice))
        return;
    bool is_random = need->is_new && habits_name_is_random(name, need->is_private);
    bool has_siblings = is_random || need->has_siblings || habits_name_has_siblings(name) ||
                        (need->is_private && !need->is_folder);
    if (has_siblings && choose_for_siblings(advisor, path, is_random, advice))
        return;
    if (give_path(advisor, ADVICE_WRITE, path, advice) || choose_on_the_way(advisor, need, advice))
        return;
    if (!need->is_folder && is_protected_file(advisor, path))
        advice->is_grave = give(advice, ADVICE_WRITE, path);
    else if (lies_in(advisor, path, "$CACHE/"))
        buffer_add(&advice->objection, "; set XDG_CACHE_HOME to a folder in the project");
    else if (need->is_folder)
        buffer_add(&advice->objection,
                   "; make that folder yourself and run again, to see what goes in it");
}

static void choose_host(const struct advisor *advisor, const char *subject, struct advice *advice)
{
    AUTO_BUFFER struct buffer why = {0};
    struct domain domain;
    if (domain_parse(subject, &domain, &why) < 0) {
        give(advice, ADVICE_HOST, subject);
        return;
    }
    bool is_name = domain.form == DOMAIN_NAME;
    if (is_name && !advisor->grants_hosts &&
        give_preset(advisor, preset_for_host(domain.name, advisor->cwd), advice))
        return;
    struct endpoint endpoint = {domain.block.address, (uint16_t)domain.port};
    const char *danger = domain.form == DOMAIN_BLOCK ? safety_check_address(&endpoint)
                                                     : safety_check_port(domain.port);
    if (!domain.port && is_name &&
        (!strcmp(domain.name, "localhost") || text_ends_with(domain.name, ".localhost")))
        danger = "it would open every server on this machine";
    buffer_add(&advice->objection, danger ?: "");
    give(advice, ADVICE_HOST, subject);
}

static void choose_url(const struct need *need, struct advice *advice)
{
    if (strlen(strchrnul(need->subject, '/')) <= 1)
        buffer_add(&advice->objection, "it opens every path of that host");
    give(advice, need->kind, need->subject);
}

static bool is_born_since(const char *path, struct timespec time)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return false;
    const struct statx_timestamp *born = &status.stx_btime;
    return born->tv_sec != time.tv_sec ? born->tv_sec > time.tv_sec : born->tv_nsec >= time.tv_nsec;
}

/* Whether the glob "START*" would also cover something that was there before the run. */
static bool matches_older(const struct advisor *advisor, const char *start)
{
    const char *name = strrchr(start, '/') + 1;
    AUTO_FREE char *folder = must(strndup(start, (size_t)(name - start)));
    AUTO_DIR DIR *listing = opendir(folder);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        AUTO_FREE char *path = text_format("%s%s", folder, item->d_name);
        if (text_starts_with(item->d_name, name) && !is_born_since(path, advisor->started))
            return true;
    }
    return !listing;
}

/* The highest folder that the run made above a repository's git directory. */
static void choose_throwaway(const struct advisor *advisor, const char *path, struct advice *advice)
{
    const char *git = strstr(path, "/.git/") ?: strstr(path, ".git/");
    if (!git || !advisor->started.tv_sec)
        return;
    AUTO_BUFFER struct buffer folder = {0};
    buffer_append(&folder, path, (size_t)(strchr(git, '/') - path));
    for (; folder.length > 1 && !path_is_within(advisor->cwd, folder.data) &&
           is_born_since(folder.data, advisor->started);
         path_pop(&folder)) {
        buffer_truncate(&advice->argument, 0);
        give(advice, ADVICE_THROWAWAY, folder.data);
    }
    const char *name = advice->kind ? path_last_name(advice->argument.data) : "";
    if (!habits_name_is_random(name, true))
        return;
    const char *end = strchr(name, '\0');
    while (end > name && isalnum((unsigned char)end[-1]))
        end--;
    if (end == name && text_starts_with(name, "tmp"))
        end += strlen("tmp");
    advice->kind = end == name ? ADVICE_NONE : advice->kind;
    buffer_truncate(&advice->argument, (size_t)(end - advice->argument.data));
    if (advice->kind && matches_older(advisor, advice->argument.data))
        advice->kind = ADVICE_NONE;
    advice->glob_ending = "*";
    advice->is_glob_only = true;
}

/* Spares the lookups where a program is refused many times over: in byte code, or in one folder. */
static bool choose_quickly(const struct advisor *advisor, const char *path, struct advice *advice)
{
    if (strstr(path, "/__pycache__") && safety_check_code(path)) {
        buffer_add(&advice->objection, safety_check_code(path));
        return true;
    }
    AUTO_FREE char *folder = must(strndup(path, (size_t)(strrchr(path, '/') - path)));
    const char **doubt = map_find(&advisor->folders, folder, strlen(folder));
    return doubt && !*doubt && give(advice, ADVICE_WRITE, folder);
}

static void choose_for_path(struct advisor *advisor, const struct need *need, struct advice *advice)
{
    const char *path = need->subject;
    if ((need->kind == ADVICE_WRITE && choose_quickly(advisor, path, advice)) ||
        choose_preset(advisor, need, advice))
        return;
    const char *name = path_last_name(path);
    if (need->kind == ADVICE_WRITE)
        choose_write(advisor, need, advice);
    else if (need->kind == ADVICE_READ &&
             (!strcmp(name, ".env") || text_starts_with(name, ".env.")))
        give(advice, ADVICE_BLANK, path);
    else
        give_path(advisor, need->kind, path, advice);
}

/* Package managers set hook managers up unasked, so that grant is advised for any command. */
static void choose_protected(const char *name, struct advice *advice)
{
    give(advice, ADVICE_PROTECTED, name);
    advice->is_grave = strcmp(name, GIT_MANAGERS_WORD) != 0;
}

void advisor_choose(struct advisor *advisor, const struct need *need, struct advice *advice)
{
    const char *subject = need->subject;
    if (need->kind == ADVICE_HOST)
        choose_host(advisor, subject, advice);
    else if (need->kind == ADVICE_URL_READ || need->kind == ADVICE_URL_WRITE)
        choose_url(need, advice);
    else if (need->kind == ADVICE_THROWAWAY)
        choose_throwaway(advisor, subject, advice);
    else if (need->kind == ADVICE_PROTECTED)
        choose_protected(subject, advice);
    else if (need->kind != ADVICE_NONE && subject[0] == '/')
        choose_for_path(advisor, need, advice);
    else if (need->kind != ADVICE_NONE)
        give_path(advisor, need->kind, subject, advice);
}
