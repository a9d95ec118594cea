#include "policy/net/address.h"
#include "supervisor/relay/forward.h"
#include "supervisor/relay/inspect.h"
#include "supervisor/relay/tunnel.h"

#include <setjmp.h>

#include <cmocka.h>

#define BYTES(text) (text), sizeof(text) - 1
#define SERVER_HELLO "\x16\3\3\0\x26\2\0\0\x22\3\3"
#define RETRY                                                                       \
    SERVER_HELLO "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91" \
                 "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
#define AUTO_INSPECT CLEANUP(inspect_clear)

static void add_number(struct buffer *out, size_t size, size_t number)
{
    while (size--)
        buffer_add_char(out, (char)(number >> 8 * size));
}

/* A hello whose body is `size` bytes and has `count` server names, in records of `step` bytes. */
static struct buffer hello_of(const char *name, int count, size_t size, size_t step)
{
    AUTO_BUFFER struct buffer message = {0};
    size_t length = strlen(name), extensions = (size_t)count * (9 + length);
    add_number(&message, 4, 1 << 24 | size);
    buffer_append(&message, (char[35]){3, 3}, 35);
    add_number(&message, 2, size - 41 - extensions);
    while (message.length < size - extensions)
        buffer_add_char(&message, 0);
    add_number(&message, 4, 1 << 24 | extensions);
    for (int i = 0; i < count; i++) {
        add_number(&message, 4, length + 5);
        add_number(&message, 2, length + 3);
        add_number(&message, 3, length);
        buffer_add(&message, name);
    }
    struct buffer records = {0};
    for (size_t at = 0; at < message.length; at += step) {
        size_t part = message.length - at < step ? message.length - at : step;
        buffer_add(&records, "\x16\3\1");
        add_number(&records, 2, part);
        buffer_append(&records, message.data + at, part);
    }
    return records;
}

static int read_hello(const char *name, int count, size_t size, size_t step)
{
    AUTO_BUFFER struct buffer records = hello_of(name, count, size, step);
    CLEANUP(hello_clear) struct hello hello = {0};
    int error = hello_read(&hello, (const uint8_t *)records.data, records.length);
    if (error == 0)
        assert_string_equal(hello.name, count ? "a.test" : "");
    return error;
}

static void a_hello_has_one_plain_name_and_a_limit(void **state)
{
    (void)state;
    assert_int_equal(read_hello("A.test.", 1, 100, 1), 0);
    assert_int_equal(read_hello("", 0, 100, 999), 0);
    assert_int_equal(read_hello("a.test", 2, 100, 999), -EBADMSG);
    assert_int_equal(read_hello("a.test b", 1, 100, 999), -EBADMSG);
    assert_int_equal(read_hello("", 1, 100, 999), -EBADMSG);
    assert_int_equal(read_hello("a.test", 1, HELLO_MAX_SIZE, 16384), 0);
    assert_int_equal(read_hello("a.test", 1, HELLO_MAX_SIZE + 1, 16384), -EMSGSIZE);
    assert_int_equal(read_hello("a.test", 1, HELLO_MAX_RECORDS_SIZE / 6 - 4, 1), 0);
    assert_int_equal(read_hello("a.test", 1, HELLO_MAX_RECORDS_SIZE / 6 - 3, 1), -EMSGSIZE);
}

static bool allows(void *context, const char *name)
{
    (void)context;
    return strcmp(name, "a.test") == 0;
}

/* Byte by byte. Returns how many went on, or the error. */
static int feed(struct inspect *inspect, enum http_side from, const char *bytes, size_t length)
{
    AUTO_BUFFER struct buffer out = {0};
    int error = 0;
    for (size_t i = 0; i < length && error == 0; i++)
        error = inspect_feed(inspect, from, bytes + i, 1, &out);
    return error ?: (int)out.length;
}

static bool passes_hello(struct inspect *inspect, const char *name)
{
    AUTO_BUFFER struct buffer records = hello_of(name, 1, 100, 30);
    return feed(inspect, HTTP_CLIENT, records.data, records.length) == (int)records.length;
}

static void a_second_hello_is_judged_even_behind_early_data(void **state)
{
    (void)state;
    for (int round = 0; round < 4; round++) {
        AUTO_INSPECT struct inspect inspect = {.rules.http.allows = allows};
        assert_true(passes_hello(&inspect, "a.test"));
        if (round & 1)
            feed(&inspect, HTTP_SERVER, BYTES(RETRY));
        assert_int_equal(feed(&inspect, HTTP_CLIENT, BYTES("\x14\3\3\0\1\1\x17\3\3\0\1\x16")), 12);
        assert_int_equal(passes_hello(&inspect, round & 2 ? "a.test" : "b.test"), round >> 1);
    }
}

static void a_final_server_hello_ends_the_looking(void **state)
{
    (void)state;
    AUTO_INSPECT struct inspect inspect = {.rules.http.allows = allows};
    assert_true(passes_hello(&inspect, "a.test"));
    feed(&inspect, HTTP_SERVER,
         BYTES("\x15\3\3\0\2\1\x70" SERVER_HELLO "thirty-two bytes of randomness.."));
    assert_int_equal(feed(&inspect, HTTP_CLIENT, BYTES("\x16\3\3\0\1\x10")), 6);
    assert_true(inspect_unseen(&inspect, HTTP_CLIENT) == UINT64_MAX);
}

static void what_a_lax_server_takes_for_tls_is_not_opaque(void **state)
{
    (void)state;
    static const struct {
        char bytes[7];
        int result;
    } cases[] = {{"\x15\3\1\0\2\1Z", -EACCES},
                 {"\x16\3\1\0\0\x16\3", -EACCES},
                 {"\x16\0\0\0\x50\1\0", 5},
                 {"\x80\x2e\1\3\3\0\0", -EACCES},
                 {"\x16\0\0\0\0\0\0", 7}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_INSPECT struct inspect inspect = {.rules.http.allows = allows};
        assert_int_equal(feed(&inspect, HTTP_CLIENT, cases[i].bytes, 7), cases[i].result);
    }
}

static void proxy_urls_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *url, *host;
        int port;
        const char *credentials;
    } good[] = {{"Proxy.corp:3128", "proxy.corp", 3128, ""},
                {"HTTP://a:b@[fd00::1]/", "fd00::1", 80, "YTpi"},
                {"http://a:p@/%0a@h:1", "h", 1, "YTpwQC8K"},
                {"token1@h", "h", 80, "dG9rZW4xOg=="}};
    const char *why, *bad[] = {"", "https://h", "h:0", "h:x", "[::1", "[h]", "a b", "http://u@"};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        struct proxy proxy;
        assert_int_equal(proxy_parse(good[i].url, &proxy, &why), 0);
        assert_string_equal(proxy.host, good[i].host);
        assert_int_equal(proxy.port, good[i].port);
        assert_string_equal(proxy.credentials ?: "", good[i].credentials);
        free(proxy.credentials);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(proxy_parse(bad[i], &(struct proxy){0}, &why), -EINVAL);
}

static void exceptions_cover_whole_labels_blocks_and_ports(void **state)
{
    (void)state;
    CLEANUP(proxies_free) struct proxies proxies = {0};
    proxies_add_exceptions(&proxies, "a.test, .b.test,*.c.test d.test:81,10.0.0.0/8,fd00::/8");
    const char *direct[] = {"a.test",    "x.A.test.",  "b.test",      "x.c.test", "2130706433",
                            "0x7f.0x01", "10.0.0.256", "x.localhost", "a\r\n.x"};
    for (size_t i = 0; i < COUNT_OF(direct); i++)
        assert_true(proxies_except(&proxies, direct[i], NULL, 80));
    assert_false(proxies_except(&proxies, "xa.test", NULL, 80));
    assert_false(proxies_except(&proxies, "d.test", NULL, 80));
    assert_true(proxies_except(&proxies, "d.test", NULL, 81));
    const char *addresses[] = {"10.1.2.3", "fd00::5", "11.0.0.1"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct in6_addr ip;
        assert_true(ip_parse(addresses[i], &ip));
        assert_int_equal(proxies_except(&proxies, NULL, &ip, 80), i < 2);
    }
}

static void a_proxys_reply_ends_at_its_empty_line(void **state)
{
    (void)state;
    static const char reply[] = "HTTP/1.1 100\n\nHTTP/1.0 200 OK\r\nA: b\r\n\r\nSSH";
    size_t size, head = strlen(reply) - strlen("SSH");
    for (size_t length = 0; length < head; length++)
        assert_int_equal(tunnel_parse_reply(reply, length, &size), -EAGAIN);
    assert_int_equal(tunnel_parse_reply(BYTES(reply), &size), 200);
    assert_int_equal(size, head);
    assert_int_equal(tunnel_parse_reply(BYTES("HTTP/1.1 2000\n\n"), &size), -EBADMSG);
}

static void quoted_credentials_are_seen_across_reads(void **state)
{
    (void)state;
    static const char page[] = "Basic%20ab%2Bc29tZW9uZQ%3D";
    for (size_t cut = 0; cut < sizeof(page); cut++) {
        struct forward forward = {.credentials = "ab+c29tZW9uZQ="};
        assert_false(forward_sees_credentials(&forward, BYTES("c29tZW9")));
        assert_true(forward_sees_credentials(&forward, page, cut) ||
                    forward_sees_credentials(&forward, page + cut, strlen(page) - cut));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hello_has_one_plain_name_and_a_limit),
        cmocka_unit_test(a_second_hello_is_judged_even_behind_early_data),
        cmocka_unit_test(a_final_server_hello_ends_the_looking),
        cmocka_unit_test(what_a_lax_server_takes_for_tls_is_not_opaque),
        cmocka_unit_test(proxy_urls_are_read_as_people_write_them),
        cmocka_unit_test(exceptions_cover_whole_labels_blocks_and_ports),
        cmocka_unit_test(a_proxys_reply_ends_at_its_empty_line),
        cmocka_unit_test(quoted_credentials_are_seen_across_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
