/*
 * Masks on the wire, and `extract` patterns. In these texts `$` is the stand-in and `#` the value.
 */
#include "policy/base/text.h"
#include "supervisor/credentials/extract.h"
#include "supervisor/credentials/masks.h"
#include "tests/unit/http_fixture.h"

#define TOKEN "real-0123456789"
#define PLAY(...) play_masked(&bench, TURNS(__VA_ARGS__))
#define AUTO_BENCH CLEANUP(bench_free)
#define GIVEN CLIENT(GET "A: $\r\n\r\n", GET "A: #\r\n\r\n"), SERVER(EMPTY_OK)

struct bench {
    struct masks *masks;
    struct http_rules rules;
    const char *real;
    struct buffer stand_in;
};

static const struct policy_words hosts = {(const char *[]){"a.test"}, 1};

static struct bench bench_for(const char *real, const char *server)
{
    struct masks *masks = masks_new();
    struct bench bench = {masks, {allows_some, NULL, masks, server, 443}, real};
    assert_int_equal(masks_add(masks, real, strlen(real), &hosts), 0);
    assert_int_equal(swap_text(masks_hiding(masks), real, strlen(real), &bench.stand_in), 1);
    assert_int_equal(bench.stand_in.length, strlen(real));
    return bench;
}

static void bench_free(struct bench *bench)
{
    masks_free(bench->masks);
    buffer_free(&bench->stand_in);
}

/* Also puts what stands between `<` and `>` in base64. */
static char *expanded(const struct bench *bench, const char *text)
{
    struct buffer out = {0};
    AUTO_BUFFER struct buffer plain = {0};
    for (struct buffer *into = &out; *text; text++) {
        if (*text == '>') {
            spelling_add_base64(&out, plain.data, plain.length);
            buffer_truncate(&plain, 0);
        }
        if (*text == '<' || *text == '>')
            into = *text == '<' ? &plain : &out;
        else if (*text == '$' || *text == '#')
            buffer_add(into, *text == '$' ? bench->stand_in.data : bench->real);
        else
            buffer_add_char(into, *text);
    }
    return buffer_take(&out);
}

static void play_masked(const struct bench *bench, const struct turn *turns)
{
    struct turn whole[8] = {0};
    size_t count = 0;
    for (; turns[count].says; count++) {
        const struct turn *turn = &turns[count];
        whole[count] = (struct turn){turn->side, expanded(bench, turn->says),
                                     expanded(bench, turn->passes ?: turn->says), turn->fault};
    }
    play(&bench->rules, whole);
    while (count--) {
        free((char *)whole[count].says);
        free((char *)whole[count].passes);
    }
}

static void base64_is_the_standard_one(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer digits = {0}, bytes = {0};
    spelling_add_base64(&digits, "git:\xfb\xff\xfe", 7);
    assert_string_equal(digits.data, "Z2l0Ovv//g==");
    assert_true(spelling_read_base64(&bytes, digits.data, digits.length));
    assert_string_equal(bytes.data, "git:\xfb\xff\xfe");
    assert_false(spelling_read_base64(&bytes, "a b", 3));
}

static void the_value_goes_into_every_part_of_a_request(void **state)
{
    (void)state;
    AUTO_BENCH struct bench bench = bench_for(TOKEN, "a.test");
    PLAY(CLIENT("GET /$?k=$ HTTP/1.1\r\nHost: a.test\r\nA: x$$y\r\n\r\n",
                "GET /#?k=# HTTP/1.1\r\nHost: a.test\r\nA: x##y\r\n\r\n"));
    PLAY(CLIENT(GET "A: basic  <git:$>\r\nB: Basic <$:>\r\nC: Basic $\r\nD: Basic <a:b>\r\n\r\n",
                GET "A: basic  <git:#>\r\nB: Basic <#:>\r\nC: Basic #\r\nD: Basic <a:b>\r\n\r\n"));
    PLAY(CLIENT(POST "Content-Length: 31\r\n\r\n$ $" GET "\r\n",
                POST "Content-Length: 31\r\n\r\n# #" GET "\r\n"));
    PLAY(CLIENT(POST CHUNKED "10\r\nx$\r\n0\r\n\r\n", POST CHUNKED "10\r\nx#\r\n0\r\n\r\n"));
}

static void the_value_goes_to_no_other_host(void **state)
{
    (void)state;
    AUTO_BENCH struct bench bench = bench_for(TOKEN, "a.test");
    PLAY(CLIENT("POST /$ HTTP/1.1\r\nHost: b.test\r\nA: $\r\nContent-Length: 15\r\n\r\n$"));
    PLAY(CLIENT("GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\nA: $\r\n\r\n"));
    PLAY(CLIENT("CONNECT a.test:1 HTTP/1.1\r\nA: $\r\n\r\n"), SERVER(OK "\r\n"),
         CLIENT(GET "A: $\r\n\r\n"));
    bench.rules.server = "b.test";
    PLAY(CLIENT(GET "A: $\r\n\r\nGET / HTTP/1.1\r\nHost: b.test\r\nA: $\r\n\r\n"));
    bench.rules.server = NULL;
    PLAY(CLIENT(GET "A: $\r\nAccept-Encoding: gzip\r\n\r\n"));
    assert_false(masks_were_given(bench.masks, "a.test"));
}

static void an_awkward_value_stays_text(void **state)
{
    (void)state;
#define JSON POST "Content-Type: application/json\r\n"
#define FORM POST "Content-Type: application/x-www-form-urlencoded; a=b\r\n"
    AUTO_BENCH struct bench bench = bench_for("a/+ \"\r\nX:y", "a.test");
    PLAY(CLIENT(GET "A: $\r\n\r\n", "", "line break"));
    PLAY(CLIENT(GET "A: Basic <u:$>\r\n\r\n", GET "A: Basic <u:#>\r\n\r\n"));
    PLAY(CLIENT(
        "GET /$?$ HTTP/1.0\r\nHost: a.test\r\n\r\n",
        "GET /a/+%20%22%0D%0AX:y?a%2F%2B%20%22%0D%0AX%3Ay HTTP/1.0\r\nHost: a.test\r\n\r\n"));
    PLAY(CLIENT(JSON "Content-Length: 12\r\n\r\n\"$\"" GET "\r\n",
                JSON "Content-Length: 15\r\n\r\n\"a/+ \\\"\\r\\nX:y\"" GET "\r\n"));
    PLAY(CLIENT(FORM CHUNKED "a\r\n$\r\n0\r\n\r\n",
                FORM CHUNKED "18\r\na%2F%2B%20%22%0D%0AX%3Ay\r\n0\r\n\r\n"));
    PLAY(CLIENT(JSON "Expect: 100-continue\r\nContent-Length: 10\r\n\r\n"),
         CLIENT("$", "", "escapes"));

    for (int more = 0; more < 2; more++) {
        AUTO_HTTP struct http *http = http_new(&bench.rules);
        AUTO_BUFFER struct buffer out = {0};
        AUTO_FREE char *head =
            text_format(JSON "Content-Length: %d\r\n\r\n", HTTP_MAX_REWRITTEN_BODY + more);
        assert_int_equal(feed(http, HTTP_CLIENT, head, &out), 0);
        assert_string_equal(buffer_text(&out), more ? head : "");
    }
    for (enum spelling spelling = 0; spelling < SPELLINGS; spelling++) {
        AUTO_BUFFER struct buffer real = {0}, echo = {0}, shown = {0};
        buffer_add(&real, bench.real);
        spelling_add(&echo, spelling, &real);
        assert_int_equal(swap_text(masks_hiding(bench.masks), echo.data, echo.length, &shown), 1);
        assert_int_equal(shown.length, echo.length);
    }
}

static void an_echo_shows_the_stand_in(void **state)
{
    (void)state;
    AUTO_BENCH struct bench bench = bench_for(TOKEN, "a.test");
    PLAY(SERVER("HTTP/1.1 103 #\r\n\r\n" OK "A: #\r\nContent-Length: 20\r\n\r\nreal-#",
                "HTTP/1.1 103 $\r\n\r\n" OK "A: $\r\nContent-Length: 20\r\n\r\nreal-$"));
    PLAY(SERVER(OK CHUNKED "2\r\nre\r\n1\r\na\r\nc\r\nl-0123456789\r\n0\r\nA: #\r\n\r\n",
                OK CHUNKED "f\r\n$\r\n0\r\nA: $\r\n\r\n"));
    PLAY(SERVER(OK "\r\n<#> <:#> <u:#> <#:> <a#zz> <git:#~> <u:#\xff>\n",
                OK "\r\n<$> <:$> <u:$> <$:> <a$zz> <git:$~> <u:$\xff>\n"));
    PLAY(CLIENT(GET "Upgrade: websocket\r\nSec-WebSocket-Extensions: x\r\n\r\n",
                GET "Upgrade: websocket\r\n\r\n"),
         SERVER(SWITCHED "\x81\x0f#\x81\x04real", SWITCHED "\x81\x0f$\x81\x04real"), CLIENT("$"));

    AUTO_HTTP struct http *http = http_new(&bench.rules);
    AUTO_BUFFER struct buffer out = {0};
    assert_int_equal(feed(http, HTTP_SERVER, OK "\r\nreal", &out), 0);
    assert_int_equal(http_end(http, HTTP_SERVER, &out), 0);
    assert_string_equal(out.data, OK "\r\nreal");
}

static void what_is_held_back_tells_nothing_of_the_value(void **state)
{
    (void)state;
    AUTO_BENCH struct bench bench = bench_for(TOKEN, "a.test");
    PLAY(SERVER(OK "\r\n real-01", OK "\r\n "));
    PLAY(SERVER(OK "\r\n fake-01", OK "\r\n "));
    PLAY(SERVER(OK "\r\ndata: real-01\n\n{\"a\": 1}"));
}

static void a_response_is_kept_searchable(void **state)
{
    (void)state;
#define ZIPPED OK "Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx"
#define PARTIAL "HTTP/1.1 206 Partial Content\r\n"
    AUTO_BENCH struct bench bench = bench_for(TOKEN, "a.test");
    PLAY(CLIENT(GET "Accept-Encoding: br\r\n\r\n", GET "Accept-Encoding: identity\r\n\r\n"),
         SERVER(ZIPPED));
    PLAY(CLIENT(GET "Range: bytes=1-2,4-5\r\n\r\n"));
    PLAY(GIVEN, CLIENT(GET "\r\n"), SERVER(ZIPPED, "", "compressed"));
    PLAY(GIVEN, CLIENT(GET "Range: bytes=1-2,4-5\r\n\r\n", GET "\r\n"),
         SERVER(PARTIAL "\r\n", "", "range"));
    PLAY(GIVEN, CLIENT("CONNECT a.test:1 HTTP/1.1\r\n\r\n", "", "CONNECT"));

    /* The margin is one less than the 21 digits that the value can touch in base64. */
#define WIDENED CLIENT(GET "Range: bytes=21-22\r\n\r\n", GET "Range: bytes=1-42\r\n\r\n")
    AUTO_FREE char *part =
        text_format(PARTIAL "Content-Range: bytes 21-22/31\r\nContent-Length: 2\r\n\r\n%.2s",
                    bench.stand_in.data + 5);
    PLAY(WIDENED,
         SERVER(PARTIAL "Content-Range: bytes 1-30/31\r\nContent-Length: 30\r\n\r\n##", part));
    PLAY(WIDENED, SERVER(PARTIAL "Content-Range: bytes 21-22/99\r\n\r\n", "", "range"));
    PLAY(WIDENED, SERVER(PARTIAL "Content-Range: bytes 1-22/99\r\n\r\n", "", "range"));
    PLAY(WIDENED, SERVER(PARTIAL "Content-Range: bytes 1-15/16\r\nContent-Length: 15\r\n\r\n#",
                         "HTTP/1.1 416 Range Not Satisfiable\r\nContent-Range: bytes */16\r\n"
                         "Content-Length: 0\r\n\r\n"));
    PLAY(CLIENT(GET "Range: bytes=-1\r\n\r\n", GET "Range: bytes=-21\r\n\r\n"),
         SERVER(PARTIAL "Content-Range: bytes 0-2/3\r\n" CHUNKED "3\r\nabc\r\n0\r\n\r\n",
                PARTIAL "Transfer-Encoding: chunked\r\nContent-Range: bytes 2-2/3\r\n\r\n"
                        "1\r\nc\r\n0\r\n\r\n"));
}

static void limits_hold(void **state)
{
    (void)state;
    static char text[MASKS_MAX_LENGTH + 1];
    AUTO_BENCH struct bench bench = bench_for(TOKEN, NULL);
    assert_int_equal(masks_add(bench.masks, text, MASKS_MIN_LENGTH - 1, NULL), -ERANGE);
    assert_int_equal(masks_add(bench.masks, text, MASKS_MAX_LENGTH + 1, NULL), -ERANGE);
    assert_int_equal(masks_add(bench.masks, text, MASKS_MAX_LENGTH, NULL), 0);
    for (int i = 2; i <= MASKS_MAX_VALUES; i++) {
        AUTO_FREE char *value = text_format("%06d", i);
        assert_int_equal(masks_add(bench.masks, value, MASKS_MIN_LENGTH, NULL),
                         i < MASKS_MAX_VALUES ? 0 : -E2BIG);
    }
    for (int i = 0; i < MASKS_MAX_SERVERS; i++) {
        AUTO_FREE char *name = text_format("%d.test", i);
        assert_false(masks_were_given(bench.masks, name));
        masks_note_given(bench.masks, name);
    }
    assert_true(masks_were_given(bench.masks, "a.test"));
}

static int note_capture(const char *capture, size_t length, void *captures)
{
    buffer_format(captures, "%.*s|", (int)length, capture);
    return 0;
}

static void patterns_mean_what_they_do_in_javascript(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"t: (\\S+)", "t: ab\nt: cd", "ab|cd|"},
        {"t=(.*)", "t=ab\r\nt=\n", "ab|"},
        {"^(\\w+)$", "ab\n", ""},
        {"=([\\w-.]+)", "=a-b.c,", "a-b.c|"},
        {"=([.-\\d[:]+)]", "=1-[:]", "1-[:|"},
        {"(?<=k)(?<name>[^]{2}?)\\u0041\\/", "ka\nA/", "a\n|"},
        {"([^\\v]+)", "a\nb\vc", "a\nb|c|"},
        {"(a*)", "baab", "aa|"},
        {"abc", "abc", "has no group"},
        {"t(x)?", "t", "without its first group"},
        {"\\A(x)", "Ax", "escape \\A"},
        {"(x", "x", "not a pattern"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer text = {0}, captures = {0}, fault = {0};
        buffer_add(&text, cases[i][1]);
        if (extract_each(cases[i][0], &text, note_capture, &captures, &fault) < 0) {
            assert_non_null(strchr(cases[i][2], ' '));
            assert_contains(fault.data, cases[i][2]);
        } else {
            assert_string_equal(buffer_text(&captures), cases[i][2]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_is_the_standard_one),
        cmocka_unit_test(the_value_goes_into_every_part_of_a_request),
        cmocka_unit_test(the_value_goes_to_no_other_host),
        cmocka_unit_test(an_awkward_value_stays_text),
        cmocka_unit_test(an_echo_shows_the_stand_in),
        cmocka_unit_test(what_is_held_back_tells_nothing_of_the_value),
        cmocka_unit_test(a_response_is_kept_searchable),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(patterns_mean_what_they_do_in_javascript),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
