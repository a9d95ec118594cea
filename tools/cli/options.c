#include "tools/cli/options.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"

#include <fcntl.h>
#include <limits.h>

enum {
    HELP_COLUMN = 28,
};

struct option_match {
    const struct option_spec *spec;
    void *target;
};

int options_print(const struct buffer *text)
{
    int error = buffer_write_fd(text, STDOUT_FILENO);
    if (error < 0)
        complain("cannot write to standard output: %s", strerror(-error));
    return error;
}

int options_set_flag(void *target, const struct option_spec *spec, const char *value)
{
    (void)value;
    *((bool *)target + spec->detail) = true;
    return 0;
}

int options_parse_fd(const struct option_spec *spec, const char *value)
{
    long fd = strtol(value, NULL, 10);
    if (!*value || value[strspn(value, "0123456789")] || fd > INT_MAX) {
        complain("%s takes the number of a descriptor, not \"%s\"", spec->name, value);
        return -EINVAL;
    }
    if (fcntl((int)fd, F_GETFD) < 0) {
        complain("%s %ld: that descriptor is not open", spec->name, fd);
        return -EBADF;
    }
    return (int)fd;
}

static void describe(struct buffer *out, const struct option_spec *spec)
{
    size_t start = out->length;
    if (spec->letter)
        buffer_format(out, "  -%c%s", spec->letter, spec->name ? ", " : "");
    else
        buffer_add(out, "      ");
    buffer_format(out, "%s %s", spec->name ?: "", spec->value ?: "");
    size_t width = out->length - start;
    buffer_format(out, "%*s%s\n", width < HELP_COLUMN ? (int)(HELP_COLUMN - width + 2) : 2, "",
                  spec->help);
}

static void describe_as_data(struct buffer *out, const struct option_spec *spec)
{
    buffer_format(out, "option\t%.1s\t%s\t%s\t%s\n", &spec->letter, spec->name ?: "",
                  spec->value ?: "", spec->help);
}

static int show_help(const struct usage *usage, bool as_data)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_add(&out, usage->synopsis);
    for (const struct option_group *group = usage->groups; group->specs; group++) {
        buffer_format(&out, as_data ? "\nheading\t%s\n" : "\n%s:\n", group->title);
        for (const struct option_spec *spec = group->specs; spec->apply; spec++)
            (as_data ? describe_as_data : describe)(&out, spec);
    }
    buffer_format(&out, "\n%s", usage->examples);
    return options_print(&out) ?: OPTIONS_HELP_SHOWN;
}

/* Finds an option by its letter, or else by the first `length` bytes of `name`. */
static struct option_match find(const struct usage *usage, char letter, const char *name,
                                size_t length)
{
    for (const struct option_group *group = usage->groups; group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->apply; spec++) {
            if (letter ? spec->letter == letter
                       : spec->name && !strncmp(spec->name, name, length) && !spec->name[length])
                return (struct option_match){spec, group->target};
        }
    }
    return (struct option_match){0};
}

/* Applies an option, whose value is `attached` to it or else is the next word. */
static int apply(const struct usage *usage, struct option_match match, const char *word,
                 const char *attached, char ***words)
{
    const struct option_spec *spec = match.spec;
    if (!spec) {
        complain("unknown option %s; see 'stile %s --help'", word, usage->command);
        return -EINVAL;
    }
    if (!spec->value && attached) {
        complain("%s takes no value", spec->name);
        return -EINVAL;
    }
    /* If the value was forgotten, do not take the next option for it: that one may be a deny. */
    if (spec->value && !attached && (!**words || text_starts_with(**words, "--"))) {
        complain("%s needs a value: %s", word, spec->value);
        return -EINVAL;
    }
    return spec->apply(match.target, spec, spec->value && !attached ? *(*words)++ : attached);
}

static int parse_long(const struct usage *usage, const char *word, char ***words)
{
    size_t length = strcspn(word, "=");
    const char *attached = word[length] ? word + length + 1 : NULL;
    return apply(usage, find(usage, 0, word, length), word, attached, words);
}

static int parse_letters(const struct usage *usage, const char *word, char ***words)
{
    for (const char *at = word + 1; *at; at++) {
        struct option_match match = find(usage, *at, NULL, 0);
        bool takes_value = match.spec && match.spec->value;
        int error = apply(usage, match, word, takes_value && at[1] ? at + 1 : NULL, words);
        if (error < 0 || takes_value)
            return error;
    }
    return 0;
}

int options_parse(const struct usage *usage, char ***words)
{
    while (**words && (**words)[0] == '-' && (**words)[1]) {
        const char *word = *(*words)++;
        if (strcmp(word, "--") == 0)
            break;
        bool as_data = strcmp(word, OPTIONS_HELP_AS_DATA) == 0;
        if (as_data || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            return show_help(usage, as_data);
        int error = (word[1] == '-' ? parse_long : parse_letters)(usage, word, words);
        if (error < 0)
            return error;
    }
    return 0;
}
