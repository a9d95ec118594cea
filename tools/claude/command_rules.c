#include "tools/claude/command_rules.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

#include <ctype.h>

enum {
    MAX_INNER_LINES = 16,   /* of eval, trap and sh -c */
    MAX_WRAPPER_WORDS = 64, /* that are tried as the start of the wrapped command */
};

#define JOINED_SPACE '\x01' /* replaces a space inside a word, so that it separates nothing */

struct reviewer {
    const struct claude_modes *modes;
    struct shell_review review;
    struct removals removals;
    unsigned inner_lines;
};

static bool match_stars(const char *pattern, const char *end, const char *text)
{
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*text) {
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            retry = text;
            if (pattern == end)
                return true;
        } else if (pattern < end && *pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    while (pattern < end && *pattern == '*')
        pattern++;
    return pattern == end;
}

/* A star is any text. A last " *", or the older ":*", is any further words, or none. */
static bool matches(const char *pattern, const char *text)
{
    size_t length = strlen(pattern);
    if (!text_ends_with(pattern, " *") && !text_ends_with(pattern, ":*"))
        return match_stars(pattern, pattern + length, text);
    AUTO_FREE char *spaced = text_format("%.*s *", (int)length - 2, pattern);
    return match_stars(spaced, spaced + length - 2, text) ||
           match_stars(spaced, spaced + length, text);
}

static const struct claude_rule *find_rule(const claude_rules *rules, const char *text)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (matches(rules->items[i].pattern, text))
            return &rules->items[i];
    }
    return NULL;
}

/* Whether some rule could match a command of which only the start is known. */
static bool could_match(const claude_rules *rules, const char *start, size_t known)
{
    for (size_t i = 0; i < rules->count; i++) {
        const char *pattern = rules->items[i].pattern;
        size_t fixed = strcspn(pattern, "*");
        fixed -= fixed && strcmp(pattern + fixed - 1, ":*") == 0;
        if (strncmp(pattern, start, fixed < known ? fixed : known) == 0)
            return true;
    }
    return false;
}

static bool is_fixed(const struct shell_word *word)
{
    return !word->expansions && !word->is_glob;
}

/* Whether an expansion picks the program, and not merely its folder. */
static bool is_any_program(const struct shell_word *word)
{
    const char *name = path_last_name(word->text);
    return !is_fixed(word) && (name == word->text || strpbrk(name, "$`*?[]{})"));
}

/* Joins words with spaces. Returns how much of that is fixed, or SIZE_MAX if all is. */
static size_t join(const struct shell_word *words, size_t count, struct buffer *out)
{
    size_t known = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        buffer_add(out, i ? " " : "");
        if (!is_fixed(&words[i]) && known == SIZE_MAX)
            known = out->length + words[i].fixed;
        buffer_add(out, words[i].text);
    }
    return known;
}

static void note_rules(struct reviewer *reviewer, const char *text, bool is_sure)
{
    struct shell_review *review = &reviewer->review;
    const struct claude_rule *deny = find_rule(&reviewer->modes->denied, text);
    const struct claude_rule *ask = find_rule(&reviewer->modes->asked, text);
    review->is_doubtful |= deny || ask;
    if (is_sure) {
        review->denied_by = review->denied_by ?: deny;
        review->asked_by = review->asked_by ?: ask;
    }
}

/* A rule for a program also holds when that is named by its path. */
static void check_rules(struct reviewer *reviewer, const struct shell_command *command,
                        bool is_sure)
{
    AUTO_BUFFER struct buffer joined = {0};
    size_t known = join(command->words, command->count, &joined);
    const char *text = buffer_text(&joined);
    note_rules(reviewer, text, is_sure);
    note_rules(reviewer, text + (path_last_name(command->words->text) - command->words->text),
               is_sure);
    if (is_sure && known != SIZE_MAX)
        reviewer->review.is_doubtful |= could_match(&reviewer->modes->denied, text, known) ||
                                        could_match(&reviewer->modes->asked, text, known);
}

static bool is_one_of(const char *name, const char *names)
{
    size_t length = strlen(name);
    for (const char *at = names; length && (at = strstr(at, name)); at++) {
        if (at > names && at[-1] == ' ' && at[length] == ' ')
            return true;
    }
    return false;
}

static bool is_wrapper(const struct shell_word *word)
{
    return is_one_of(path_last_name(word->text),
                     " builtin busybox command coproc doas env exec find flock ionice "
                     "nice noglob nohup setsid stdbuf sudo time timeout watch "
                     "xargs ");
}

static bool is_assignment(const struct shell_word *word)
{
    size_t name = 0;
    while (isalnum((unsigned char)word->text[name]) || word->text[name] == '_')
        name++;
    return name && (word->text[name] == '=' || text_starts_with(word->text + name, "+="));
}

// NOLINTBEGIN(misc-no-recursion): as deep as MAX_INNER_LINES.

static void check_line(struct reviewer *reviewer, const char *text);

static void check_inner_line(struct reviewer *reviewer, const struct shell_command *command)
{
    const struct shell_word *words = command->words;
    size_t first = 1;
    size_t count = command->count - 1;
    if (is_one_of(path_last_name(words->text), " sh bash dash zsh ksh ")) {
        while (first < command->count &&
               (words[first].text[0] != '-' || words[first].text[1] == '-' ||
                !strchr(words[first].text, 'c')))
            first++;
        while (first < command->count && words[first].text[0] == '-')
            first++;
        count = first < command->count;
    } else if (strcmp(words->text, "trap") == 0) {
        first += count && strcmp(words[1].text, "--") == 0;
        count = first < command->count;
    } else if (strcmp(words->text, "eval") != 0) {
        return;
    }
    AUTO_BUFFER struct buffer inner = {0};
    (void)join(words + first, count, &inner);
    if (++reviewer->inner_lines > MAX_INNER_LINES)
        reviewer->review.is_doubtful = true;
    else
        check_line(reviewer, buffer_text(&inner));
}

/* After a wrapper such as env, the first non-option is the command, and later words may be. */
static void check_command(struct reviewer *reviewer, const struct shell_command *command,
                          bool is_chained)
{
    bool is_sure = true;
    bool is_wrapped = false;
    for (size_t i = 0; i < command->count; i++) {
        const struct shell_word *word = &command->words[i];
        struct shell_command rest = {word, command->count - i};
        if (i == MAX_WRAPPER_WORDS) {
            reviewer->review.is_doubtful = true;
            return;
        }
        if (is_assignment(word))
            continue;
        if (is_wrapped && (word->text[0] == '-' || isdigit((unsigned char)word->text[0]))) {
            is_sure &= strcasecmp(word->text, "-v") != 0;
            continue;
        }
        reviewer->review.is_doubtful |= is_sure && is_any_program(word);
        check_rules(reviewer, &rest, is_sure);
        removals_check(&reviewer->removals, &rest, is_chained && !is_wrapped);
        check_inner_line(reviewer, &rest);
        if (!is_wrapper(word) && !is_wrapped)
            return;
        is_sure &= is_wrapper(word);
        is_wrapped = true;
    }
}

static void check_line(struct reviewer *reviewer, const char *text)
{
    AUTO_SHELL_LINE struct shell_line line = {0};
    reviewer->review.is_doubtful |= shell_read(text, &line) < 0;
    note_rules(reviewer, text, true);
    for (size_t i = 0; i < line.commands.count; i++) {
        const struct shell_command *command = &line.commands.items[i];
        bool may_be_skipped = i && command[-1].joint == JOINT_OR_PIPE;
        check_command(reviewer, command,
                      command->joint == JOINT_AND && !may_be_skipped && !line.nests &&
                          !reviewer->inner_lines);
    }
}

// NOLINTEND(misc-no-recursion)

struct shell_review command_rules_review(const struct claude_modes *modes,
                                         const struct shell_context *context, const char *text)
{
    struct reviewer reviewer = {modes, .removals = {context, &reviewer.review}};
    check_line(&reviewer, text);
    removals_free(&reviewer.removals);
    return reviewer.review;
}

static bool is_excluded(const struct claude_modes *modes, const struct shell_command *command)
{
    AUTO_BUFFER struct buffer joined = {0};
    for (size_t i = 0; i < command->count; i++) {
        buffer_add(&joined, i ? " " : "");
        for (const char *at = command->words[i].text; *at; at++)
            buffer_add_char(&joined, *at == ' ' ? JOINED_SPACE : *at);
    }
    return is_fixed(command->words) && !is_assignment(command->words) &&
           !is_one_of(command->words->text, " cd pushd popd ") &&
           find_rule(&modes->excluded, buffer_text(&joined));
}

bool command_rules_exclude(const struct claude_modes *modes, const char *text)
{
    AUTO_SHELL_LINE struct shell_line line = {0};
    if (!modes->excluded.count || shell_read(text, &line) < 0 || line.redirects || line.nests)
        return false;
    for (size_t i = 0; i < line.commands.count; i++) {
        if (!is_excluded(modes, &line.commands.items[i]))
            return false;
    }
    return line.commands.count > 0;
}
