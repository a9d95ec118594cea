#include "supervisor/credentials/extract.h"

#include <ctype.h>
#include <dlfcn.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define LIBRARY "libpcre2-8.so.0"
#define FUNCTIONS(X)             \
    X(pcre2_compile_8)           \
    X(pcre2_code_free_8)         \
    X(pcre2_get_error_message_8) \
    X(pcre2_match_data_create_8) \
    X(pcre2_match_data_free_8)   \
    X(pcre2_match_8)             \
    X(pcre2_pattern_info_8)      \
    X(pcre2_get_ovector_pointer_8)

/* With these, and with `.` stopping at either end of a line, PCRE2 matches as JavaScript does. */
#define OPTIONS \
    (PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF | PCRE2_DOLLAR_ENDONLY)
#define PREAMBLE "(*ANYCRLF)"

struct pcre_engine {
#define DECLARE(name) __typeof__(name) *(name);
    FUNCTIONS(DECLARE)
    pcre2_code *code;
    pcre2_match_data *match;
};

static void engine_free(struct pcre_engine *engine)
{
    if (engine->match)
        engine->pcre2_match_data_free_8(engine->match);
    if (engine->code)
        engine->pcre2_code_free_8(engine->code);
}

static int engine_load(struct pcre_engine *engine, struct buffer *fault)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library;
#define LOAD(name) is_whole = is_whole && (engine->name = dlsym(library, #name));
    FUNCTIONS(LOAD)
    if (is_whole)
        return 0;
    buffer_format(fault, "needs PCRE2 (the package libpcre2-8-0): %s", dlerror());
    return -ENOENT;
}

static int explain(const struct pcre_engine *engine, int code, const char *what,
                   struct buffer *fault)
{
    unsigned char message[256] = "";
    engine->pcre2_get_error_message_8(code, message, sizeof(message));
    buffer_format(fault, "%s: %s", what, (char *)message);
    return -EINVAL;
}

static bool is_set(const char *at)
{
    return at[0] == '\\' && at[1] && strchr("dDsSwW", at[1]);
}

/* Whether JavaScript and PCRE2 agree on an escape. Bytes are matched, so codes must be ASCII. */
static bool is_shared_escape(const char *at)
{
    if (at[1] == 'u')
        return !strncmp(at + 2, "00", 2) && at[4] >= '0' && at[4] < '8';
    if (at[1] == 'x')
        return at[2] >= '0' && at[2] < '8';
    return !isalpha((unsigned char)at[1]) || strchr("bBcdDfknrsStvwW", at[1]);
}

/* In a class, JavaScript reads `[`, and a `-` next to a set such as \w, as literal characters. */
static int translate(const char *at, struct buffer *out, struct buffer *fault)
{
    bool is_in_class = false, follows_set = false;
    while (*at) {
        size_t length = at[0] == '\\' && at[1] ? 2 : 1;
        if (length == 2 && !is_shared_escape(at)) {
            buffer_format(fault, "has an escape \\%c that stile cannot read as JavaScript does",
                          at[1]);
            return -EINVAL;
        }
        if (is_in_class && (*at == '[' || (*at == '-' && (follows_set || is_set(at + 1)))))
            buffer_add_char(out, '\\');
        if (length == 2 && at[1] == 'v')
            buffer_add(out, "\\x0b");
        else
            buffer_append(out, at, length);
        is_in_class = *at == '[' || (is_in_class && *at != ']');
        follows_set = is_set(at);
        at += length;
    }
    return 0;
}

static int compile(struct pcre_engine *engine, const char *pattern, struct buffer *fault)
{
    AUTO_BUFFER struct buffer source = {0};
    buffer_add(&source, PREAMBLE);
    int error = translate(pattern, &source, fault);
    if (error < 0)
        return error;
    PCRE2_SIZE place;
    engine->code = engine->pcre2_compile_8((PCRE2_SPTR)source.data, source.length, OPTIONS, &error,
                                           &place, NULL);
    if (!engine->code)
        return explain(engine, error, "is not a pattern that stile can run", fault);
    uint32_t groups = 0;
    engine->pcre2_pattern_info_8(engine->code, PCRE2_INFO_CAPTURECOUNT, &groups);
    if (!groups) {
        buffer_add(fault, "has no group; put the secret in parentheses");
        return -EINVAL;
    }
    engine->match = must(engine->pcre2_match_data_create_8(groups + 1, NULL));
    return 0;
}

int extract_each(const char *pattern, const struct buffer *text, extract_visitor *visit,
                 void *context, struct buffer *fault)
{
    CLEANUP(engine_free) struct pcre_engine engine = {0};
    int error = engine_load(&engine, fault) ?: compile(&engine, pattern, fault);
    int count = 0;
    for (size_t start = 0; error == 0 && start <= text->length;) {
        int result = engine.pcre2_match_8(engine.code, (PCRE2_SPTR)buffer_text(text), text->length,
                                          start, 0, engine.match, NULL);
        if (result == PCRE2_ERROR_NOMATCH)
            break;
        if (result < 0)
            return explain(&engine, result, "could not be matched", fault);
        const PCRE2_SIZE *bounds = engine.pcre2_get_ovector_pointer_8(engine.match);
        if (bounds[2] == PCRE2_UNSET) {
            buffer_add(fault, "matched without its first group, which must mark the secret");
            return -EINVAL;
        }
        if (bounds[3] > bounds[2]) {
            error = visit(text->data + bounds[2], bounds[3] - bounds[2], context);
            count++;
        }
        start = bounds[1] + (bounds[1] == bounds[0]);
    }
    return error < 0 ? error : count;
}
