#include "tools/inspect/hazards.h"

#include "policy/advice/places.h"
#include "policy/base/map.h"
#include "policy/base/text.h"

enum {
    MAX_WARNINGS_PER_RULE = 3,
};

struct hazard_search {
    struct dry_run *dry_run;
    struct buffer *warnings;
    struct map counts; /* from the address of a rule to how many places it opens */
};

static void warn(struct hazard_search *search, const struct explanation *explanation,
                 const char *operation, const char *danger)
{
    const struct rule *rule = explanation->verdict.rule;
    uintptr_t key = (uintptr_t)rule;
    size_t *count = map_insert(&search->counts, &key, sizeof(key), sizeof(*count));
    size_t earlier = (*count)++;
    if (earlier > MAX_WARNINGS_PER_RULE)
        return;
    buffer_format(search->warnings, "%s (%s) lets the run ", rule->text, rule->source);
    if (earlier == MAX_WARNINGS_PER_RULE)
        buffer_format(search->warnings, "%s more places of that kind; narrow it", operation);
    else
        buffer_format(search->warnings, "%s %s: %s", operation, explanation->target.data, danger);
    buffer_add_char(search->warnings, '\0');
}

static void check_file(struct hazard_search *search, enum access access, const char *path,
                       const char *danger)
{
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (path && dry_run_file(search->dry_run, access, path, &explanation) == 0 &&
        explanation.verdict.allow && !explanation.lacks_permission)
        warn(search, &explanation, access == ACCESS_WRITE ? "write" : "replace", danger);
}

static void check_socket(struct hazard_search *search, const char *path, const char *danger)
{
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (path && dry_run_socket(search->dry_run, path, &explanation) == 0 &&
        explanation.verdict.allow)
        warn(search, &explanation, "reach", danger);
}

/* An empty entry of PATH stands for the working directory. */
static void check_search_path(struct hazard_search *search)
{
    const char *value = getenv("PATH");
    AUTO_FREE char *list = value ? copy_string(value) : NULL;
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        AUTO_FREE char *folder = text_format("%s/", *entry ? entry : ".");
        check_file(search, ACCESS_WRITE, folder, places_on_path);
    }
}

void hazards_find(struct dry_run *dry_run, struct buffer *warnings)
{
    const char *home = policy_home(dry_run->session.policy);
    struct hazard_search search = {dry_run, warnings};
    check_file(&search, ACCESS_WRITE, home,
               "many programs later run what they find in the home directory");
    /* A running program cannot be opened for writing, but it can be replaced. */
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    check_file(&search, ACCESS_DELETE, program, places_is_stile);
    check_search_path(&search);
    for (const struct place *place = places_that_run; place->path; place++) {
        AUTO_FREE char *path = places_expand(place->path, home);
        check_file(&search, ACCESS_WRITE, path, place->danger);
    }
    for (const struct place *place = places_that_serve; place->path; place++) {
        AUTO_FREE char *path = places_expand(place->path, home);
        check_socket(&search, path, place->danger);
    }
    map_clear(&search.counts);
}
