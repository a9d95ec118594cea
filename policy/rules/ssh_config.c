#include "policy/rules/ssh_config.h"

#include "policy/base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#define BLANKS " \t\r"

enum {
    MAX_READ = 256 << 10, /* of each file */
    MAX_FILES = 256,      /* which also ends a loop of includes */
    MAX_DEPTH = 16,       /* as in ssh */
};

struct config_reader {
    const char *home;
    ssh_config_visitor *visit;
    void *context;
    unsigned files, depth;
};

bool ssh_read_public(const char *path, struct buffer *text)
{
    static const char *const marks[] = {"PRIVATE KEY-", "PRIVATE KEY -", "PuTTY-User-Key-File",
                                        "AGE-SECRET-KEY-", "PRIVATE KEY BLOCK-"};
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE char *bytes = must(malloc(MAX_READ));
    ssize_t length = fd < 0 ? -1 : read(fd, bytes, MAX_READ);
    if (length < 0 || memchr(bytes, '\0', (size_t)length))
        return false;
    buffer_append(text, bytes, (size_t)length);
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (strstr(buffer_text(text), marks[i]))
            return false;
    }
    return true;
}

/* Cuts the next argument, which may be quoted, out of a line. NULL at its end or at a comment. */
static char *next_argument(char **rest)
{
    if (!*rest)
        return NULL;
    *rest += strspn(*rest, BLANKS "=");
    char first = **rest;
    if (!first || first == '#')
        return NULL;
    if (first != '"' && first != '\'')
        return strsep(rest, BLANKS);
    ++*rest;
    return strsep(rest, (char[]){first, '\0'});
}

/* Tokens that depend on the host are left as they are, and so name no file. */
static void expand(const char *home, const char *word, struct buffer *out)
{
    if (text_starts_with(word, "~/")) {
        buffer_add(out, home);
        word++;
    }
    for (bool is_first = true; *word; word++, is_first = false) {
        if (text_starts_with(word, "${") && strchr(word, '}')) {
            AUTO_FREE char *name = must(strndup(word + 2, strcspn(word + 2, "}")));
            buffer_add(out, getenv(name) ?: "");
            word = strchr(word, '}');
        } else if (is_first && word[0] == '$') {
            buffer_add(out, getenv(word + 1) ?: "");
            return;
        } else if (text_starts_with(word, "%d")) {
            buffer_add(out, home);
            word++;
        } else if (text_starts_with(word, "%i")) {
            buffer_format(out, "%u", getuid());
            word++;
        } else {
            buffer_add_char(out, *word);
        }
    }
}

static void read_file(struct config_reader *reader, const char *path);

/* NOLINTNEXTLINE(misc-no-recursion) */
static void include(struct config_reader *reader, const char *pattern)
{
    AUTO_FREE char *absolute =
        pattern[0] == '/' ? NULL : text_format("%s/.ssh/%s", reader->home, pattern);
    glob_t found = {0};
    (void)glob(absolute ?: pattern, 0, NULL, &found);
    reader->depth++;
    for (size_t i = 0; i < found.gl_pathc && reader->depth <= MAX_DEPTH; i++)
        read_file(reader, found.gl_pathv[i]);
    reader->depth--;
    globfree(&found);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_line(struct config_reader *reader, char *line)
{
    static const char *const keywords[] = {"include",         "identityagent", "userknownhostsfile",
                                           "revokedhostkeys", "controlpath",   "certificatefile"};
    line += strspn(line, BLANKS);
    const char *given = strsep(&line, BLANKS "=");
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (strcasecmp(given, keywords[i]) != 0)
            continue;
        for (const char *word; (word = next_argument(&line));) {
            AUTO_BUFFER struct buffer value = {0};
            expand(reader->home, word, &value);
            if (strcmp(keywords[i], "include") == 0)
                include(reader, buffer_text(&value));
            else
                reader->visit(keywords[i], buffer_text(&value), reader->context);
        }
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_file(struct config_reader *reader, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    if (++reader->files > MAX_FILES || !ssh_read_public(path, &text))
        return;
    reader->visit("include", path, reader->context);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        read_line(reader, line);
}

void ssh_config_read(const char *home, ssh_config_visitor *visit, void *context)
{
    AUTO_FREE char *path = text_format("%s/.ssh/config", home);
    read_file(&(struct config_reader){home, visit, context}, path);
}
