/* The HTTP filter without masks: hosts, framing, upgrades and limits. */
#include "tests/unit/http_fixture.h"

#define SMUGGLED "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"
#define REFUSED_HOST CLIENT(SMUGGLED, "", "evil.test is not allowed")
#define PLAY(...) play(&rules, TURNS(__VA_ARGS__))

static const struct http_rules rules = {allows_some};

static void guesses(void **state)
{
    (void)state;
#define BYTES(text) text, sizeof(text) - 1
    static const struct {
        const char *bytes;
        size_t length;
        enum guess guess;
    } cases[] = {
        {BYTES("GET / HTTP/1.1\r\n"), GUESS_YES},
        {BYTES("\r\n \t\x85get\t/"), GUESS_YES},
        {BYTES("GET http://a.test"), GUESS_YES},
        {BYTES("BREW pot http/1.1"), GUESS_YES},
        {BYTES("0000git-upload-pack / HTTP/1.1\r\n"), GUESS_YES},
        {BYTES("PRI * HTTP/2.0\r\n"), GUESS_YES},
        {BYTES("GET x\0y HTTP/1.1\r\n"), GUESS_YES},
        {BYTES("SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n"), GUESS_NO},
        {BYTES("\0\0\0\x08\x04\xd2\x16\x2f"), GUESS_NO},
        {BYTES("*2\r\n$3\r\nGET\r\n$1\r\n/\r\n"), GUESS_NO},
        {BYTES("GET key\r\n"), GUESS_NO},
        {BYTES("002dgit-upload-pack /a.git\0host=a.test\0"), GUESS_NO},
        {BYTES("EHLO a.test\r\n"), GUESS_NO},
        {BYTES("{\"a\": 1}"), GUESS_NO},
        {BYTES("\x16\x03\x01"), GUESS_NO},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(http_guess(cases[i].bytes, cases[i].length), cases[i].guess);
        for (size_t length = 0; length < cases[i].length; length++) {
            enum guess early = http_guess(cases[i].bytes, length);
            assert_true(early == GUESS_MAYBE || early == cases[i].guess);
        }
    }
    static char blanks[HTTP_MAX_HEAD];
    memset(blanks, ' ', sizeof(blanks));
    assert_int_equal(http_guess(blanks, sizeof(blanks) - 1), GUESS_MAYBE);
    assert_int_equal(http_guess(blanks, sizeof(blanks)), GUESS_YES);
}

static void every_request_is_judged(void **state)
{
    (void)state;
    PLAY(CLIENT(GET "\r\n"), SERVER(EMPTY_OK), CLIENT(GET "\r\n" GET "\r\n"), REFUSED_HOST);
    PLAY(CLIENT(GET "\r\n" SMUGGLED, GET "\r\n", "evil.test"));
    PLAY(CLIENT(POST "Content-Length: 35\r\n\r\n" SMUGGLED), REFUSED_HOST);
    PLAY(CLIENT(POST CHUNKED "23\r\n" SMUGGLED "\r\n0\r\nSum: 1\r\n\r\n"), REFUSED_HOST);
    PLAY(CLIENT(POST "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n"),
         SERVER("HTTP/1.1 100 Continue\r\n\r\n"), CLIENT("hi"), SERVER(EMPTY_OK), REFUSED_HOST);
    PLAY(CLIENT("GET / HTTP/1.1\r\nhOST:\tA.Test.:8080 \r\n\r\n"));
    PLAY(CLIENT("OPTIONS * HTTP/1.1\r\nHost: [::1]:80\r\n\r\n"));
    PLAY(CLIENT("GET http://b.test?x HTTP/1.0\r\n\r\n"));
}

static void requests_are_written_anew(void **state)
{
    (void)state;
    PLAY(CLIENT("\r\n\nGET / HTTP/1.1\nHost: a.test\n\n", GET "\r\n"));
    PLAY(
        CLIENT(POST CHUNKED "01 ;a=\"b\"\r\nx\r\n0;c\r\n\r\n", POST CHUNKED "1\r\nx\r\n0\r\n\r\n"));
    PLAY(CLIENT(GET "Connection: keep-alive\r\nContent-Length: 1\r\n\r\nx",
                GET "Content-Length: 1\r\nConnection: close\r\n\r\nx"));
}

static void ambiguous_heads_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GET / HTTP/1.0\r\n\r\n", "without a Host"},
        {"GET http://evil.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "evil.test"},
        {"GET http://a.test/ HTTP/1.1\r\nHost: evil.test\r\n\r\n", "evil.test"},
        {"CONNECT evil.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", "evil.test"},
        {"GET http://a.test@evil.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "target"},
        {"GET http://a.test?@evil.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "target"},
        {"GET http://a.test\\.evil.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "target"},
        {"GET @evil.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "target"},
        {"GET / HTTP/1.1\r\nHost: a.test:80@evil.test\r\n\r\n", "malformed Host"},
        {"GET / HTTP/1.1\r\nHost: a.test, evil.test\r\n\r\n", "malformed Host"},
        {"GET / HTTP/1.1\r\nHost: [a.test]\r\n\r\n", "malformed Host"},
        {"GET  / HTTP/1.1\r\n", "request line"},
        {"GET /\r\n", "request line"},
        {"head / HTTP/1.1\r\n", "capitals"},
        {"Connect a.test:1 HTTP/1.1\r\n", "capitals"},
        {"GET / http/1.1\r\n", "request line"},
        {"GET /\t HTTP/1.1\r\n", "request line"},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "HTTP/2"},
        {GET "Host: a.test\r\n\r\n", "more than one Host"},
        {GET "Host : evil.test\r\n\r\n", "header name"},
        {GET "A: b\r\n Host: evil.test\r\n\r\n", "folded"},
        {GET "A: b\rHost: evil.test\r\n\r\n", "control"},
        {GET "Nothing\r\n\r\n", "header name"},
        {GET "Connection: close, Host\r\n\r\n", "Connection"},
        {POST "Content-Length: 1\r\n" CHUNKED, "both"},
        {POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "more than one"},
        {POST "Content-Length: +1\r\n\r\n", "Content-Length"},
        {POST "Content-Length: 1, 1\r\n\r\n", "Content-Length"},
        {POST "Content-Length: 18446744073709551617\r\n\r\n", "Content-Length"},
        {POST "Content_Length: 1\r\n\r\n", "header name"},
        {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", "other than chunked"},
        {POST "Transfer-Encoding: chunked\r\n" CHUNKED, "other than chunked"},
        {"POST / HTTP/1.0\r\nHost: a.test\r\n" CHUNKED, "HTTP/1.0"},
        {"CONNECT a.test:1 HTTP/1.1\r\nContent-Length: 1\r\n\r\n", "with a body"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        PLAY(CLIENT(cases[i][0], "", cases[i][1]));
}

static void ambiguous_chunks_are_refused(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "1\n",  "1;a\nb\r\n", "0x1\r\n", "-1\r\n",
        "\r\n", " 1\r\n",     "1 1\r\n", "10000000000000001\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        PLAY(CLIENT(POST CHUNKED), CLIENT(lines[i], "", "chunk"));
    PLAY(CLIENT(POST CHUNKED), CLIENT("1\r\nx\n", "1\r\nx", "chunk"));
    PLAY(CLIENT(POST CHUNKED), CLIENT("1\r\nxy\r\n", "1\r\nx", "chunk"));
    PLAY(CLIENT(POST CHUNKED), CLIENT("0\r\nHost: evil.test\r\n\r\n", "0\r\n", "trailer"));
    PLAY(CLIENT(POST CHUNKED), CLIENT("0\r\n" SMUGGLED, "0\r\n", "header name"));
}

static void only_an_agreed_websocket_ends_the_checks(void **state)
{
    (void)state;
    PLAY(CLIENT(WEBSOCKET), SERVER(SWITCHED "\x81\x01x"), CLIENT(SMUGGLED));
    PLAY(CLIENT(WEBSOCKET), SERVER(EMPTY_OK), REFUSED_HOST);
    PLAY(CLIENT(WEBSOCKET SMUGGLED, WEBSOCKET, "before the answer"));
    PLAY(CLIENT(WEBSOCKET), SERVER(OK "Content-Length: 40\r\n\r\n" SWITCHED), REFUSED_HOST);
    PLAY(CLIENT(WEBSOCKET), SERVER("HTTP/1.1 101 Yes\r\nUpgrade: h2c\r\n\r\n", "", "not asked"));
    PLAY(CLIENT(GET "Upgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n", GET "\r\n"),
         SERVER(SWITCHED, "", "not asked"));
    PLAY(CLIENT(GET "Upgrade: websocket, h2c\r\n\r\n", GET "\r\n"));
    PLAY(CLIENT(GET "\r\n" WEBSOCKET, GET "\r\n" GET "Connection: Upgrade\r\n\r\n"));
}

static void a_tunnel_that_carries_http_is_judged(void **state)
{
    (void)state;
#define CONNECT "CONNECT b.test:22 HTTP/1.1\r\nHost: b.test:22\r\n\r\n"
    PLAY(CLIENT(CONNECT), SERVER(OK "\r\nSSH-2.0-a\r\n"), CLIENT("SSH-2.0-b\r\n" SMUGGLED));
    PLAY(CLIENT(CONNECT), SERVER(OK "\r\n"), CLIENT(GET "\r\n"), SERVER(EMPTY_OK), REFUSED_HOST);
    PLAY(CLIENT(CONNECT), SERVER("HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n"), REFUSED_HOST);
}

/* An upgrade is honoured only once the filter has seen the end of every earlier response. */
static void responses_end_where_they_should(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"HEAD / HTTP/1.1\r\nHost: a.test\r\n\r\n", OK "Content-Length: 9\r\n\r\n"},
        {GET "\r\n", "HTTP/1.1 204\r\n\r\n"},
        {GET "\r\n", "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n"},
        {GET "\r\n", "HTTP/1.1 103 Hints\r\n\r\n" OK CHUNKED "1\r\nx\r\n0\r\nA: b\r\n\r\n"},
        {GET "\r\n", OK "Odd name: \x01\r\n fold\nContent-Length: 1\r\nContent-Length: 1\r\n\r\nx"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        PLAY(CLIENT(cases[i][0]), SERVER(cases[i][1]), CLIENT(WEBSOCKET), SERVER(SWITCHED));
    PLAY(CLIENT(GET "\r\n"), SERVER(OK "\r\n" SWITCHED), REFUSED_HOST);
    PLAY(CLIENT(GET "\r\n"), SERVER(OK "Content-Length: 1\r\n" CHUNKED, "", "both"));
    PLAY(CLIENT(GET "\r\n"),
         SERVER(OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "", "one"));
    PLAY(CLIENT(GET "\r\n"), SERVER("hello\n", "", "status line"));
}

static void a_refusal_waits_for_its_turn(void **state)
{
    (void)state;
    AUTO_HTTP struct http *http = http_new(&rules);
    AUTO_BUFFER struct buffer out = {0}, refusal = {0};
    assert_int_equal(feed(http, HTTP_CLIENT, GET "\r\n" SMUGGLED, &out), -EACCES);
    assert_int_equal(feed(http, HTTP_CLIENT, GET "\r\n", &out), -EACCES);
    assert_int_equal(feed(http, HTTP_SERVER, OK "Content-Length: 9\r\n\r\n", &out), 0);
    assert_true(http_owes_responses(http));
    http_add_refusal(http, &refusal);
    assert_int_equal(refusal.length, 0);

    assert_int_equal(http_unseen(http, HTTP_SERVER), 9);
    http_skip(http, HTTP_SERVER, 9);
    assert_false(http_owes_responses(http));
    http_add_refusal(http, &refusal);
    assert_string_equal(refusal.data, "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\n"
                                      "Content-Length: 50\r\nConnection: close\r\n\r\n"
                                      "stile: refused: the host evil.test is not allowed\n");
}

static int feed_repeated(const char *start, const char *part, size_t count, const char *end)
{
    AUTO_HTTP struct http *http = http_new(&rules);
    AUTO_BUFFER struct buffer text = {0}, out = {0};
    buffer_add(&text, start);
    for (size_t i = 0; i < count; i++)
        buffer_add(&text, part);
    buffer_add(&text, end);
    return feed(http, HTTP_CLIENT, text.data, &out) ?: http_is_paused(http, HTTP_CLIENT);
}

static void limits_hold(void **state)
{
    (void)state;
    size_t room = HTTP_MAX_HEAD - strlen(GET "A: \r\n\r\n");
    for (size_t more = 0; more < 2; more++) {
        int result = more ? -EPROTO : 0;
        assert_int_equal(feed_repeated(GET "A: ", "x", room + more, "\r\n\r\n"), result);
        assert_int_equal(feed_repeated(GET, "A:\r\n", HTTP_MAX_FIELDS - 1 + more, "\r\n"), result);
        assert_int_equal(feed_repeated(POST CHUNKED, "0", HTTP_MAX_CHUNK_LINE - 2 + more, "\r\n"),
                         result);
        assert_int_equal(feed_repeated("", GET "\r\n", HTTP_PAUSE_AT_PENDING - 1 + more, ""), more);
        assert_int_equal(feed_repeated("", GET "\r\n", HTTP_MAX_PENDING + more, ""), result ?: 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guesses),
        cmocka_unit_test(every_request_is_judged),
        cmocka_unit_test(requests_are_written_anew),
        cmocka_unit_test(ambiguous_heads_are_refused),
        cmocka_unit_test(ambiguous_chunks_are_refused),
        cmocka_unit_test(only_an_agreed_websocket_ends_the_checks),
        cmocka_unit_test(a_tunnel_that_carries_http_is_judged),
        cmocka_unit_test(responses_end_where_they_should),
        cmocka_unit_test(a_refusal_waits_for_its_turn),
        cmocka_unit_test(limits_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
