/*
 * Finds the manifests of a project: in its folder, in the folders directly below it, and in those
 * above it up to the top of its repository. A run may have written any of them, so they only choose
 * among presets. No host or path is ever taken from one.
 */
#include "policy/presets/internal.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

enum {
    MAX_MANIFEST_SIZE = 1 << 20,
};

struct search {
    const struct json *roots[32]; /* by row; NULL for a second name of a preset */
    uint32_t found;
    size_t names;
};

static bool has_mention(int folder, const char *name, const struct json *texts)
{
    AUTO_BUFFER struct buffer content = {0};
    if (!texts || buffer_read_file(&content, folder, name, MAX_MANIFEST_SIZE) < 0)
        return false;
    JSON_FOREACH(text, texts, JSON_ARRAY) {
        if (strstr(buffer_text(&content), text->text))
            return true;
    }
    return false;
}

static bool calls_for(const struct json *root, int folder, const char *name)
{
    JSON_FOREACH(pattern, json_member(root, "manifests"), JSON_ARRAY) {
        if (fnmatch(pattern->text, name, 0) == 0)
            return true;
    }
    return has_mention(folder, name, json_member(json_member(root, "mentions"), name));
}

static bool holds_own_code(const char *name)
{
    return name[0] != '.' && strcmp(name, "node_modules") != 0 && strcmp(name, "vendor") != 0;
}

static DIR *open_listing(int parent, const char *path)
{
    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? NULL : must(fdopendir(fd));
}

static const struct dirent *next_name(struct search *search, DIR *listing)
{
    return listing && search->names++ < PRESET_MAX_NAMES ? readdir(listing) : NULL;
}

static void search_in(struct search *search, int parent, const char *path)
{
    AUTO_DIR DIR *listing = open_listing(parent, path);
    for (const struct dirent *item; (item = next_name(search, listing));) {
        for (size_t row = 0; item->d_type != DT_DIR && presets[row].name; row++) {
            uint32_t bit = preset_bit(&presets[row]);
            if (!(search->found & bit) &&
                calls_for(search->roots[row], dirfd(listing), item->d_name))
                search->found |= bit;
        }
    }
}

static void search_below(struct search *search, const char *path)
{
    AUTO_DIR DIR *listing = open_listing(AT_FDCWD, path);
    for (const struct dirent *item; (item = next_name(search, listing));) {
        if ((item->d_type == DT_DIR || item->d_type == DT_UNKNOWN) && holds_own_code(item->d_name))
            search_in(search, dirfd(listing), item->d_name);
    }
}

/* The length of the path of the enclosing repository's top, or else of `folder`. */
static size_t find_top(const char *folder, const char *home)
{
    AUTO_BUFFER struct buffer path = {0};
    for (buffer_add(&path, folder); path.length > 1; path_pop(&path)) {
        AUTO_FREE char *git = text_format("%s/.git", path.data);
        if (home && path_is_within(home, path.data))
            break;
        if (access(git, F_OK) == 0)
            return path.length;
    }
    return strlen(folder);
}

uint32_t preset_detect(const char *folder, const char *home, bool *is_cut_short)
{
    AUTO_ARENA struct arena arena = {0};
    struct search search = {0};
    for (size_t row = 0; presets[row].name; row++) {
        if (row == 0 || presets[row].json != presets[row - 1].json)
            search.roots[row] = preset_parse(&arena, &presets[row]);
    }
    AUTO_BUFFER struct buffer path = {0};
    size_t top = find_top(folder, home);
    for (buffer_add(&path, folder);; path_pop(&path)) {
        search_in(&search, AT_FDCWD, path.data);
        if (path.length <= top)
            break;
    }
    if (!home || !path_is_within(home, folder))
        search_below(&search, folder);
    if (is_cut_short)
        *is_cut_short = search.names > PRESET_MAX_NAMES;
    return search.found;
}
