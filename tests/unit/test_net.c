#include "policy/net/address.h"
#include "supervisor/net/calls/control.h"
#include "supervisor/net/dns/lookup.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/sockets/port_owners.h"
#include "supervisor/net/sockets/watch.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1
#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define QUESTION "\1a\4test\0\0\1\0\1"
#define REPLY_HEADER "\0\0\x81\x80\0\1\0\3\0\0\0\0"
#define ANSWERS                                \
    "\xc0\x0c\0\5\0\1\0\0\0\0\0\2\xc0\x0e"     \
    "\xc0\x0e\0\1\0\1\0\0\0\0\0\4\x0a\0\0\x07" \
    "\0\0\x1c\0\1\0\0\0\0\0\x10\xfd\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1"

#define assert_list(buffer, text)                               \
    do {                                                        \
        assert_int_equal((buffer).length, sizeof(text));        \
        assert_memory_equal((buffer).data, text, sizeof(text)); \
    } while (0)

static struct in6_addr ip_of(const char *text)
{
    struct in6_addr ip;
    assert_true(ip_parse(text, &ip));
    return ip;
}

static void an_unspecified_family_means_what_it_does_to_the_kernel(void **state)
{
    (void)state;
    struct endpoint wanted = {ip_of("10.0.0.7"), 9}, found;
    struct address address = address_of(&wanted, AF_INET);
    assert_int_equal(address_parse(&address, AF_INET6, USE_DATAGRAM_CONNECT, &found), 1);
    assert_true(endpoint_equal(&found, &wanted));
    assert_int_equal(address_parse(&address, AF_INET6, USE_STREAM, &found), -EINVAL);

    address.any.sa_family = AF_UNSPEC;
    assert_int_equal(address_parse(&address, AF_INET, USE_DATAGRAM_SEND, &found), 1);
    assert_int_equal(address_parse(&address, AF_INET6, USE_DATAGRAM_SEND, &found), 0);
    assert_int_equal(address_parse(&address, AF_INET, USE_DATAGRAM_CONNECT, &found), 0);
    assert_int_equal(address_parse(&address, AF_INET, USE_BIND, &found), -EAFNOSUPPORT);
}

static void abstract_names_that_differ_are_spelled_differently(void **state)
{
    (void)state;
    char name[UNIX_NAME_SIZE];
    struct address address = {.length = 6, .local = {AF_UNIX, "\0a\0\\"}};
    assert_int_equal(address_unix_name(&address, name), 0);
    assert_string_equal(name, "@a\\x00\\x5c");

    address = (struct address){.length = sizeof(address.local), .local = {AF_UNIX}};
    assert_int_equal(address_unix_name(&address, name), 0);
    assert_int_equal(strlen(name), 1 + 4 * 107);
    address.length++;
    assert_int_equal(address_unix_name(&address, name), -EINVAL);
}

static void queries_are_read_strictly(void **state)
{
    (void)state;
    struct dns_query query;
    assert_int_equal(dns_parse_query(BYTES(HEADER "\1A\4tEst\0\0\x1c\0\1"), &query), DNS_NO_ERROR);
    assert_string_equal(query.name, "a.test");
    assert_true(query.is_host_name && query.type == 28 && query.datagram_limit == 512);

    assert_int_equal(dns_parse_query(BYTES(HEADER "\3a.\0\0\0\1\0\1"), &query), DNS_NO_ERROR);
    assert_string_equal(query.name, "a\\046\\000");
    assert_false(query.is_host_name);

    assert_int_equal(dns_parse_query(BYTES(HEADER "\xc0\0\0\1\0\1"), &query), DNS_FORMAT_ERROR);
    assert_int_equal(dns_parse_query(BYTES(HEADER "\1a\0\0\1\0"), &query), DNS_FORMAT_ERROR);
    assert_int_equal(dns_parse_query(BYTES(HEADER "\1a\0\0\1\0\3"), &query), DNS_NOT_IMPLEMENTED);
    assert_int_equal(dns_parse_query(BYTES(REPLY_HEADER QUESTION), &query), -EINVAL);
}

static void a_name_may_fill_255_bytes_and_no_more(void **state)
{
    (void)state;
    for (size_t size = 255; size <= 256; size++) {
        uint8_t bytes[300] = HEADER;
        uint8_t *name = bytes + DNS_HEADER_SIZE;
        memset(name, 63, size - 1);
        name[192] = (uint8_t)(size - 194);
        name[size + 1] = name[size + 3] = 1;
        struct dns_query query;
        assert_int_equal(dns_parse_query(bytes, sizeof(bytes), &query),
                         size == 255 ? DNS_NO_ERROR : DNS_FORMAT_ERROR);
    }
}

static void list_address(const struct in6_addr *ip, void *list)
{
    char text[INET6_ADDRSTRLEN];
    buffer_format(list, "%s ", ip_format(ip, text));
}

static void a_reply_takes_the_clients_question(void **state)
{
    (void)state;
    struct dns_query query;
    AUTO_BUFFER struct buffer out = {0};
    dns_parse_query(BYTES(HEADER "\1A\4test\0\0\1\0\1"), &query);
    assert_int_equal(dns_add_reply(&out, &query, BYTES(REPLY_HEADER "\1b\4test\0\0\1\0\1"), 512),
                     -EBADMSG);
    assert_int_equal(dns_add_reply(&out, &query, BYTES(REPLY_HEADER QUESTION ANSWERS), 512), 0);
    assert_memory_equal(out.data, "\x12\x34\x81\x80\0\1\0\3\0\0\0\0\1A", 14);

    AUTO_BUFFER struct buffer list = {0};
    dns_each_address((uint8_t *)out.data, out.length, list_address, &list);
    dns_each_address((uint8_t *)out.data, out.length - 1, list_address, &list);
    assert_string_equal(list.data, "10.0.0.7 fd00::1 10.0.0.7 ");

    buffer_truncate(&out, 0);
    assert_int_equal(dns_add_reply(&out, &query, BYTES(REPLY_HEADER QUESTION ANSWERS), 40), 0);
    assert_true(out.length == query.head_size && out.data[2] & 2);
}

static void list_names_of_one_address(const struct in6_addr *ip, const char *name, size_t length,
                                      void *list)
{
    char text[INET6_ADDRSTRLEN];
    if (strcmp(ip_format(ip, text), "10.0.0.7") == 0) {
        buffer_append(list, name, length);
        buffer_add_char(list, '\0');
    }
}

static void system_files_are_read_as_libc_reads_them(void **state)
{
    (void)state;
    struct in6_addr ip = ip_of("10.0.0.7");
    AUTO_BUFFER struct buffer names = {0};
    names_parse_hosts("# 10.0.0.7 no\n 10.0.0.7\ta b#c\nx 10.0.0.7 d\n10.0.0.70 e\n10.0.0.7 f\r",
                      list_names_of_one_address, &names);
    assert_list(names, "a\0b\0f");

    AUTO_BUFFER struct buffer suffixes = {0};
    lookups_parse_suffixes("domain old\nsearch A.corp. . b ; c\nsearching x\n", &suffixes);
    assert_list(suffixes, "a.corp\0b");

    struct bound_socket owner;
    assert_false(port_owners_parse_line("  sl  local_address rem_address   st tx_queue\n", &owner));
    assert_true(port_owners_parse_line("   0: 0700000A:1F90 00000000:0000 0A 00000000:00000000 "
                                       "00:00000000 00000000  1000        0 4242 1 0 100\n",
                                       &owner));
    assert_true(endpoint_equal(&owner.endpoint, &(struct endpoint){ip, 8080}));
    assert_true(owner.state == 10 && owner.inode == 4242);
}

static size_t count_names(struct names *names, const struct in6_addr *ip)
{
    AUTO_BUFFER struct buffer list = {0};
    names_of(names, ip, &list);
    size_t count = 0;
    for (size_t at = 0; at < list.length; at++)
        count += !list.data[at];
    return count;
}

static void remembered_names_are_capped_and_the_used_ones_stay(void **state)
{
    (void)state;
    struct names *names = names_new();
    struct in6_addr used = ip_of("fd55::1"), idle = ip_of("fd55::2"), other = ip_of("fd56::");
    names_remember(names, "idle", &idle);
    names_remember(names, "idle", &idle);
    assert_int_equal(count_names(names, &idle), 1);

    for (int i = 0; i <= NAMES_PER_ADDRESS; i++)
        names_remember(names, (char[]){(char)('a' + i), 0}, &used);
    for (uint32_t i = 0; i < 2 * NAMES_MAX_ADDRESSES; i++) {
        other.s6_addr32[3] = i;
        names_remember(names, "other", &other);
        assert_int_equal(count_names(names, &used), NAMES_PER_ADDRESS);
    }
    assert_int_equal(count_names(names, &idle), 0);
    names_free(names);
}

static void a_record_lasts_as_long_as_its_socket(void **state)
{
    (void)state;
    struct watch_table watch = WATCH_EMPTY;
    void *record;
    int first = socket(AF_UNIX, SOCK_STREAM, 0), kept = dup(first);
    assert_int_equal(watch_add(&watch, first, 1, 1, &record), 0);
    close(first);
    for (ino_t inode = 2; inode < 1000; inode++) {
        AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        assert_int_equal(watch_add(&watch, fd, inode, 1, &record), 0);
        assert_true(watch.count < 100);
    }
    assert_non_null(watch_find(&watch, 1));
    close(kept);
    assert_int_equal(watch_sweep(&watch), 0);
    assert_int_equal(watch.count, 0);
    watch_clear(&watch);
}

static void note_inode(const struct bound_socket *owner, void *inode)
{
    *(ino_t *)inode = owner->inode;
}

static void procfs_finds_a_listener_when_diag_fails(void **state)
{
    (void)state;
    AUTO_SOCK struct sock sock = {socket(AF_INET6, SOCK_STREAM, 0), SOCK_KIND_TCP, AF_INET6};
    struct endpoint endpoint = {ip_of("127.0.0.1")};
    struct address address = address_of(&endpoint, AF_INET6);
    if (bind(sock.fd, &address.any, address.length) < 0) {
        print_message("needs IPv6 sockets and a loopback device\n");
        skip();
    }
    assert_int_equal(listen(sock.fd, 0), 0);
    assert_int_equal(sock_local_endpoint(&sock, &endpoint), 0);

    AUTO_FD int diag = open("/dev/null", O_RDONLY | O_CLOEXEC);
    ino_t found = 0;
    assert_int_equal(port_owners_list(&diag, IPPROTO_TCP, &endpoint, note_inode, &found), 0);
    assert_int_equal(found, sock_inode(&sock));
}

static void control_data_must_add_up(void **state)
{
    (void)state;
    struct cmsghdr headers[2] = {{.cmsg_len = sizeof(headers[0])}, {.cmsg_len = sizeof(headers)}};
    struct cmsghdr *header;
    size_t offset = 0;
    assert_int_equal(control_next((char *)headers, sizeof(headers), &offset, &header), 1);
    assert_int_equal(control_next((char *)headers, sizeof(headers) - 1, &offset, &header), 0);
    assert_int_equal(control_next((char *)headers, sizeof(headers), &offset, &header), -EINVAL);
}

static void synthetic_addresses_stay_with_their_names_up_to_the_cap(void **state)
{
    (void)state;
    struct names *names = names_new();
    struct in6_addr first, ip;
    assert_int_equal(names_synthesize(names, "first.test", &first), 0);
    for (int i = 1; i < NAMES_MAX_SYNTHETIC; i++) {
        char name[32];
        (void)snprintf(name, sizeof(name), "n%d.test", i);
        assert_int_equal(names_synthesize(names, name, &ip), 0);
    }
    assert_true(names_is_synthetic(names, &ip));
    assert_int_equal(names_synthesize(names, "more.test", &ip), -ENOSPC);
    assert_int_equal(names_synthesize(names, "first.test", &ip), 0);
    assert_true(ip_equal(&ip, &first));

    AUTO_BUFFER struct buffer list = {0};
    names_of(names, &first, &list);
    assert_int_equal(list.length, sizeof("first.test"));
    assert_string_equal(list.data, "first.test");
    assert_true(ip_parse("240.1.0.1", &ip));
    assert_false(names_is_synthetic(names, &ip));
    names_free(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(synthetic_addresses_stay_with_their_names_up_to_the_cap),
        cmocka_unit_test(an_unspecified_family_means_what_it_does_to_the_kernel),
        cmocka_unit_test(abstract_names_that_differ_are_spelled_differently),
        cmocka_unit_test(queries_are_read_strictly),
        cmocka_unit_test(a_name_may_fill_255_bytes_and_no_more),
        cmocka_unit_test(a_reply_takes_the_clients_question),
        cmocka_unit_test(system_files_are_read_as_libc_reads_them),
        cmocka_unit_test(remembered_names_are_capped_and_the_used_ones_stay),
        cmocka_unit_test(a_record_lasts_as_long_as_its_socket),
        cmocka_unit_test(procfs_finds_a_listener_when_diag_fails),
        cmocka_unit_test(control_data_must_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
