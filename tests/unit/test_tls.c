/* TLS termination between two peers on socket pairs. The peers use OpenSSL directly. */
#include "policy/base/text.h"
#include "supervisor/relay/tls/authority.h"
#include "supervisor/relay/tls/tls.h"
#include "tests/unit/policy_fixture.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define LABEL "a123456789b123456789c123456789d123456789e123456789f123456789"
#define H2_AND_HTTP "\x02h2\x08http/1.1"

enum {
    LARGE = 1 << 20,
};

static struct authority *public_ca, *unknown_ca;
static struct policy *policy;
static struct tls *tls;
static SSL_CTX *client_context, *server_context;

/* Sends `says`, ends its writing, and reads to the end. */
struct peer {
    const char *says;
    bool ends_abruptly;
    bool renegotiates;
    int max_version;
    SSL *ssl;
    pthread_t thread;
    struct buffer heard;
    bool heard_close;
    char protocol[16];
    int failure; /* OpenSSL's reason, or 0 */
};

struct talk {
    const char *name;
    const char *served_name; /* if it differs */
    struct authority *issuer;
    const char *protocols;
    struct peer client, server;
    int result;
    struct buffer fault;
};

#define AUTO_TALK CLEANUP(free_talk)

static void free_talk(struct talk *talk)
{
    buffer_free(&talk->client.heard);
    buffer_free(&talk->server.heard);
    buffer_free(&talk->fault);
}

static void converse(struct peer *peer)
{
    const unsigned char *protocol;
    unsigned size;
    SSL_get0_alpn_selected(peer->ssl, &protocol, &size);
    if (size > 0)
        memcpy(peer->protocol, protocol, size);
    if (peer->renegotiates && (!SSL_renegotiate(peer->ssl) || SSL_do_handshake(peer->ssl) != 1))
        return;

    /* The server answers only after the client's end, so every talk has a half-close. */
    for (int turn = SSL_is_server(peer->ssl), step = 0; step < 2; step++, turn = !turn) {
        if (turn == 0) {
            if (peer->says)
                SSL_write(peer->ssl, peer->says, (int)strlen(peer->says));
            if (!peer->ends_abruptly)
                SSL_shutdown(peer->ssl);
            shutdown(SSL_get_fd(peer->ssl), SHUT_WR);
            continue;
        }
        char bytes[4096];
        int count;
        while ((count = SSL_read(peer->ssl, bytes, sizeof(bytes))) > 0)
            buffer_append(&peer->heard, bytes, count);
        peer->heard_close = SSL_get_error(peer->ssl, count) == SSL_ERROR_ZERO_RETURN;
    }
}

static void *act(void *argument)
{
    struct peer *peer = argument;
    if (SSL_do_handshake(peer->ssl) == 1)
        converse(peer);
    peer->failure = ERR_GET_REASON(ERR_peek_error());
    close(SSL_get_fd(peer->ssl));
    SSL_free(peer->ssl);
    return NULL;
}

static int start_peer(struct peer *peer)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    SSL_set_fd(peer->ssl, ends[1]);
    SSL_set_max_proto_version(peer->ssl, peer->max_version);
    assert_int_equal(pthread_create(&peer->thread, NULL, act, peer), 0);
    return ends[0];
}

static bool waits(const struct stream *stream, ssize_t result, short events)
{
    return result == -EAGAIN && poll(&(struct pollfd){stream->fd, events}, 1, -1) == 1;
}

static void carry(struct stream *from, struct stream *to)
{
    char bytes[50000];
    short events = 0;
    ssize_t count, written;
    while ((count = tls_socket_read(from->tls, bytes, sizeof(bytes), &events)) > 0 ||
           waits(from, count, events)) {
        for (ssize_t at = 0; at<count; at += written> 0 ? written : 0) {
            written = tls_socket_write(to->tls, bytes + at, count - at, &events);
            if (written < 0 && !waits(to, written, events))
                return;
        }
    }
    do
        written = tls_socket_shutdown(to->tls, &events);
    while (waits(to, written, events));
}

static int choose_first(SSL *ssl, const unsigned char **chosen, unsigned char *size,
                        const unsigned char *list, unsigned list_size, void *unused)
{
    (void)ssl, (void)list_size, (void)unused;
    *size = list[0];
    *chosen = list + 1;
    return SSL_TLSEXT_ERR_OK;
}

static void prepare_peers(struct talk *talk)
{
    struct tls_identity served;
    assert_int_equal(tls_identity_parse(talk->served_name ?: talk->name, &served), 0);
    SSL *server = talk->server.ssl = SSL_new(server_context);
    SSL_set_accept_state(server);
    assert_int_equal(authority_present(talk->issuer ?: public_ca, &served, server), 0);

    SSL *client = talk->client.ssl = SSL_new(client_context);
    SSL_set_connect_state(client);
    SSL_set_hostflags(client, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    SSL_set1_host(client, talk->name);
    if (talk->protocols)
        SSL_set_alpn_protos(client, (const unsigned char *)talk->protocols,
                            strlen(talk->protocols));
}

static void hold(struct talk *talk)
{
    prepare_peers(talk);
    struct stream client = {start_peer(&talk->client)}, server = {start_peer(&talk->server)};
    char hello[100];
    assert_true(waits(&client, -EAGAIN, POLLIN));
    assert_int_equal(read(client.fd, hello, sizeof(hello)), sizeof(hello));

    talk->result =
        tls_terminate(tls, talk->name, hello, sizeof(hello), &client, &server, &talk->fault);
    if (talk->result == 0) {
        carry(&client, &server);
        carry(&server, &client);
        tls_socket_release(&client.tls);
        tls_socket_release(&server.tls);
    }
    close(client.fd);
    close(server.fd);
    pthread_join(talk->client.thread, NULL);
    pthread_join(talk->server.thread, NULL);
}

static void assert_refused(struct talk *talk, int alert, const char *fault)
{
    talk->client.says = "secret";
    hold(talk);
    assert_int_equal(talk->result, -EPROTO);
    assert_int_equal(talk->client.failure, SSL_AD_REASON_OFFSET + alert);
    assert_contains(buffer_text(&talk->fault), fault);
    assert_int_equal(talk->server.heard.length, 0);
}

static void much_data_crosses_in_both_versions(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer text = {0};
    while (text.length < LARGE)
        buffer_format(&text, "%zu ", text.length);
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
        AUTO_TALK struct talk talk = {"a.test", .client = {text.data, .max_version = version},
                                      .server = {text.data + 1, .max_version = version}};
        hold(&talk);
        assert_string_equal(buffer_text(&talk.server.heard), text.data);
        assert_string_equal(buffer_text(&talk.client.heard), text.data + 1);
        assert_true(talk.client.heard_close && talk.server.heard_close);
    }
}

static void a_strict_client_accepts_every_kind_of_name(void **state)
{
    (void)state;
    const char *names[] = {"a.test",   "dotless", "under_score.test",
                           "10.1.2.3", "fd00::1", LABEL "." LABEL "." LABEL "." LABEL ".test"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_TALK struct talk talk = {names[i], .server = {"answer"}};
        hold(&talk);
        assert_string_equal(buffer_text(&talk.fault), "");
        assert_string_equal(buffer_text(&talk.client.heard), "answer");
    }
}

static void a_truncated_answer_does_not_end_cleanly(void **state)
{
    (void)state;
    AUTO_TALK struct talk talk = {"a.test", .server = {"part", .ends_abruptly = true}};
    hold(&talk);
    assert_string_equal(buffer_text(&talk.client.heard), "part");
    assert_false(talk.client.heard_close);
    assert_int_equal(talk.client.failure, SSL_R_UNEXPECTED_EOF_WHILE_READING);
}

static void a_bad_server_is_refused(void **state)
{
    (void)state;
    AUTO_TALK struct talk name = {"a.test", "b.test"}, address = {"10.1.2.3", "10.1.2.4"},
                          issuer = {"a.test", .issuer = unknown_ca};
    assert_refused(&name, SSL_AD_BAD_CERTIFICATE, "hostname mismatch");
    assert_refused(&address, SSL_AD_BAD_CERTIFICATE, "IP address mismatch");
    assert_refused(&issuer, SSL_AD_UNKNOWN_CA, "extraCaCertPaths");
}

static void a_pattern_is_no_name(void **state)
{
    (void)state;
    const char *names[] = {".a.test", "*.a.test", "www.a.test,DNS:b.test", "www..test", ""};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_TALK struct talk talk = {names[i], "www.a.test"};
        assert_refused(&talk, SSL_AD_UNRECOGNIZED_NAME, "server name");
    }
}

static void only_http_1_1_is_agreed_on(void **state)
{
    (void)state;
    AUTO_TALK struct talk both = {"a.test", .protocols = H2_AND_HTTP}, none = {"a.test"},
                          old = {"a.test", .protocols = "\x08http/1.0"},
                          h2 = {"a.test", .protocols = "\x02h2"};
    hold(&both);
    assert_string_equal(both.client.protocol, "http/1.1");
    assert_string_equal(both.server.protocol, "http/1.1");
    hold(&none);
    hold(&old);
    assert_true(none.result == 0 && old.result == 0);
    assert_true(!*none.server.protocol && !*old.server.protocol && !*old.client.protocol);
    assert_refused(&h2, SSL_AD_NO_APPLICATION_PROTOCOL, "excludeDomains");
}

static void renegotiation_is_refused(void **state)
{
    (void)state;
    AUTO_TALK struct talk talk = {"a.test",
                                  .client = {.renegotiates = true, .max_version = TLS1_2_VERSION}};
    hold(&talk);
    assert_int_equal(talk.result, 0);
    assert_int_equal(talk.client.failure, SSL_R_NO_RENEGOTIATION);
}

static void leaves_are_kept_up_to_a_cap(void **state)
{
    (void)state;
    struct authority *authority;
    assert_int_equal(authority_new(NULL, NULL, &authority), 0);
    const struct tls_identity first = {"first.test"};
    AUTO_X509 X509 *original = authority_issue(authority, &first);
    for (int count = 2; count <= AUTHORITY_MAX_LEAVES + 1; count++) {
        struct tls_identity next = {0};
        snprintf(next.name, sizeof(next.name), "%d.test", count);
        X509_free(authority_issue(authority, &next));
        AUTO_X509 X509 *again = authority_issue(authority, &first);
        assert_int_equal(again == original, count <= AUTHORITY_MAX_LEAVES);
    }
    authority_free(authority);
}

static void excluded_domains_match_as_listed(void **state)
{
    (void)state;
    assert_true(tls_is_excluded(tls, "www.pinned.test", 443));
    assert_false(tls_is_excluded(tls, "a.test", 443));
}

static volatile sig_atomic_t open_count;

static void count_open(int signal)
{
    (void)signal;
    open_count++;
}

/* The filter binds this thread and the peers that it starts. */
static void *talk_without_files(void *talk)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code}) == 0)
        hold(talk);
    return NULL;
}

static void the_first_connection_opens_no_file(void **state)
{
    (void)state;
    AUTO_TALK struct talk talk = {"a.test", .server = {"answer"}};
    pthread_t thread;
    signal(SIGSYS, count_open);
    assert_int_equal(pthread_create(&thread, NULL, talk_without_files, &talk), 0);
    pthread_join(thread, NULL);
    assert_int_equal(open_count, 0);
    assert_string_equal(buffer_text(&talk.client.heard), "answer");
}

static int set_up(void **state)
{
    (void)state;
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s/tls.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(folder));
    signal(SIGPIPE, SIG_IGN);
    assert_int_equal(openssl_load(), 0);
    assert_int_equal(authority_new(NULL, NULL, &public_ca), 0);
    assert_int_equal(authority_new(NULL, NULL, &unknown_ca), 0);

    AUTO_FREE char *roots = text_format("%s/roots.pem", folder);
    BIO *file = BIO_new_file(roots, "w");
    PEM_write_bio_X509(file, authority_certificate(public_ca));
    BIO_free(file);
    setenv("SSL_CERT_FILE", roots, 1);
    policy = policy_of("{'network': {'tlsTerminate': {'excludeDomains': ['*.pinned.test']}}}");
    assert_int_equal(tls_load(policy, folder, &tls), 0);
    assert_int_equal(tls_prepare_environment(folder), 0);

    /* The bundle's first certificate is the run's CA, and the client trusts no other. */
    const char *bundle_path = must(getenv("SSL_CERT_FILE"));
    AUTO_BIO BIO *bundle = BIO_new_file(bundle_path, "r");
    AUTO_X509 X509 *ca = PEM_read_bio_X509(bundle, NULL, NULL, NULL);
    client_context = SSL_CTX_new(TLS_client_method());
    X509_STORE_add_cert(SSL_CTX_get_cert_store(client_context), ca);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(client_context), X509_V_FLAG_X509_STRICT);
    SSL_CTX_set_verify(client_context, SSL_VERIFY_PEER, NULL);
    server_context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(server_context, choose_first, NULL);
    return unlink(roots) | unlink(bundle_path) | rmdir(folder);
}

static int tear_down(void **state)
{
    (void)state;
    SSL_CTX_free(client_context);
    SSL_CTX_free(server_context);
    authority_free(public_ca);
    authority_free(unknown_ca);
    tls_free(tls);
    policy_free(policy);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_connection_opens_no_file),
        cmocka_unit_test(much_data_crosses_in_both_versions),
        cmocka_unit_test(a_strict_client_accepts_every_kind_of_name),
        cmocka_unit_test(a_truncated_answer_does_not_end_cleanly),
        cmocka_unit_test(a_bad_server_is_refused),
        cmocka_unit_test(a_pattern_is_no_name),
        cmocka_unit_test(only_http_1_1_is_agreed_on),
        cmocka_unit_test(renegotiation_is_refused),
        cmocka_unit_test(leaves_are_kept_up_to_a_cap),
        cmocka_unit_test(excluded_domains_match_as_listed),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
