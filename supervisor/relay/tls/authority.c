#include "supervisor/relay/tls/authority.h"

#include "policy/base/complain.h"
#include "policy/base/map.h"
#include "policy/base/text.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <time.h>

enum {
    DAY = 24 * 60 * 60,
    CA_LIFETIME = 3650 * DAY,
    LEAF_LIFETIME = 30 * DAY,
    LEAF_REUSE_TIME = DAY,
    SERIAL_BITS = 127,
};

struct leaf {
    X509 *certificate;
    time_t issued;
};

struct authority {
    X509 *certificate;
    EVP_PKEY *key;
    STACK_OF(X509) * chain; /* of a given CA: all that its file holds */
    EVP_PKEY *leaf_key;
    pthread_mutex_t lock;
    struct map leaves; /* by name */
};

struct extension {
    int id;
    const char *value;
};

/* Strict verifiers, such as Python's since 3.13, insist on the key usages and identifiers. */
static const struct extension ca_extensions[] = {
    {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
    {NID_key_usage, "critical,keyCertSign,cRLSign"},
    {NID_subject_key_identifier, "hash"},
    {NID_undef},
};

static const struct extension leaf_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"},
    {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "serverAuth"},
    {NID_subject_key_identifier, "hash"},
    {NID_authority_key_identifier, "keyid"},
    {NID_undef},
};

static bool is_host_name(const char *name)
{
    return name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] == '\0' &&
           name[0] != '.' && !strstr(name, "..") && !text_ends_with(name, ".");
}

int tls_identity_parse(const char *text, struct tls_identity *identity)
{
    struct tls_identity parsed = {0};
    if (!domain_normalize(text, parsed.name))
        return -EINVAL;

    struct in6_addr ip;
    if (inet_pton(AF_INET, parsed.name, parsed.address) == 1) {
        parsed.address_size = sizeof(struct in_addr);
    } else if (inet_pton(AF_INET6, parsed.name, &ip) == 1) {
        parsed.address_size = IN6_IS_ADDR_V4MAPPED(&ip) ? sizeof(struct in_addr) : sizeof(ip);
        memcpy(parsed.address, ip.s6_addr + sizeof(ip) - parsed.address_size, parsed.address_size);
    } else if (!is_host_name(parsed.name)) {
        return -EINVAL;
    }
    *identity = parsed;
    return 0;
}

static EVP_PKEY *make_key(void)
{
    return openssl.EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static bool set_serial(X509 *certificate)
{
    BIGNUM *number = must(openssl.BN_new());
    bool is_set = openssl.BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                  openssl.BN_to_ASN1_INTEGER(number, openssl.X509_get_serialNumber(certificate));
    openssl.BN_free(number);
    return is_set;
}

static bool add_to_name(X509_NAME *name, const char *field, const char *value)
{
    return openssl.X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC,
                                              (const unsigned char *)value, -1, -1, 0);
}

/* A common name that is too long is left out: verifiers go by the alternative name. */
static bool set_subject(X509 *certificate, const char *common_name)
{
    X509_NAME *name = must(openssl.X509_NAME_new());
    bool is_set = add_to_name(name, "O", "stile") &&
                  (strlen(common_name) > ub_common_name || add_to_name(name, "CN", common_name)) &&
                  openssl.X509_set_subject_name(certificate, name);
    openssl.X509_NAME_free(name);
    return is_set;
}

static X509 *new_certificate(const char *common_name, EVP_PKEY *key, long lifetime)
{
    AUTO_X509 X509 *made = must(openssl.X509_new());
    bool is_whole = openssl.X509_set_version(made, X509_VERSION_3) && set_serial(made) &&
                    openssl.X509_gmtime_adj(openssl.X509_getm_notBefore(made), -DAY) &&
                    openssl.X509_gmtime_adj(openssl.X509_getm_notAfter(made), lifetime) &&
                    openssl.X509_set_pubkey(made, key) && set_subject(made, common_name);
    return is_whole ? TAKE(made) : NULL;
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    openssl.X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const struct extension *row = extensions; row->id != NID_undef; row++) {
        if (row->id == NID_authority_key_identifier && !openssl.X509_get0_subject_key_id(issuer))
            continue;
        X509_EXTENSION *made = openssl.X509V3_EXT_nconf_nid(NULL, &context, row->id, row->value);
        bool is_added = made && openssl.X509_add_ext(certificate, made, -1);
        openssl.X509_EXTENSION_free(made);
        if (!is_added)
            return false;
    }
    return true;
}

static bool add_alternative_name(X509 *certificate, const struct tls_identity *identity)
{
    bool is_address = identity->address_size > 0;
    ASN1_STRING *value =
        must(openssl.ASN1_STRING_type_new(is_address ? V_ASN1_OCTET_STRING : V_ASN1_IA5STRING));
    GENERAL_NAME *name = must(openssl.GENERAL_NAME_new());
    GENERAL_NAMES *names = must(openssl.GENERAL_NAMES_new());
    openssl.GENERAL_NAME_set0_value(name, is_address ? GEN_IPADD : GEN_DNS, value);

    bool is_added =
        openssl.sk_GENERAL_NAME_push(names, name) &&
        (is_address ? openssl.ASN1_STRING_set(value, identity->address, (int)identity->address_size)
                    : openssl.ASN1_STRING_set(value, identity->name, -1)) &&
        openssl.X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
    openssl.GENERAL_NAMES_free(names);
    return is_added;
}

static bool sign(const struct authority *authority, X509 *certificate,
                 const struct extension *extensions)
{
    X509 *issuer = authority->certificate;
    bool has_own_digest = openssl.EVP_PKEY_is_a(authority->key, "ED25519") ||
                          openssl.EVP_PKEY_is_a(authority->key, "ED448");
    return openssl.X509_set_issuer_name(certificate, openssl.X509_get_subject_name(issuer)) &&
           add_extensions(certificate, issuer, extensions) &&
           openssl.X509_sign(certificate, authority->key,
                             has_own_digest ? NULL : openssl.EVP_sha256()) > 0;
}

static X509 *make_leaf(const struct authority *authority, const struct tls_identity *identity)
{
    AUTO_X509 X509 *made = new_certificate(identity->name, authority->leaf_key, LEAF_LIFETIME);
    bool is_whole =
        made && add_alternative_name(made, identity) && sign(authority, made, leaf_extensions);
    return is_whole ? TAKE(made) : NULL;
}

static int make_ca(struct authority *authority)
{
    /* A unique name: verifiers may hold another run's root too, and try only the first match. */
    uint64_t id;
    if (getrandom(&id, sizeof(id), 0) != sizeof(id))
        abort();
    AUTO_FREE char *name = text_format("stile run %016" PRIx64, id);
    if ((authority->key = make_key()) &&
        (authority->certificate = new_certificate(name, authority->key, CA_LIFETIME)) &&
        sign(authority, authority->certificate, ca_extensions))
        return 0;
    complain("cannot make a CA for tlsTerminate: %s", openssl_reason());
    return -EIO;
}

static int refuse(const char *setting, const char *path, const char *cause)
{
    complain("tlsTerminate.%s: %s: %s", setting, path, cause);
    return -EINVAL;
}

static int read_file(const char *setting, const char *path, struct buffer *text)
{
    int error = buffer_read_file(text, AT_FDCWD, path, AUTHORITY_MAX_FILE_SIZE);
    if (error == -EFBIG)
        return refuse(setting, path, "it is over 1 MiB");
    if (error < 0)
        return refuse(setting, path, error == -EINVAL ? "not a regular file" : strerror(-error));
    return 0;
}

/* Without this, OpenSSL would ask on the terminal. */
static int give_no_passphrase(char *into, int size, int is_writing, void *was_asked)
{
    (void)into, (void)size, (void)is_writing;
    *(bool *)was_asked = true;
    return -1;
}

static int read_key(struct authority *authority, const char *path, const struct buffer *text)
{
    bool is_encrypted = false;
    AUTO_BIO BIO *reader = openssl_reader(text);
    authority->key =
        openssl.PEM_read_bio_PrivateKey(reader, NULL, give_no_passphrase, &is_encrypted);
    if (authority->key)
        return 0;
    return refuse("caKeyPath", path,
                  is_encrypted ? "the key is encrypted; give one without a passphrase"
                               : "it holds no private key in PEM form");
}

static const char *flaw_of(X509 *certificate)
{
    if (!openssl.X509_check_ca(certificate))
        return "the certificate is not a CA's: it needs basicConstraints CA:TRUE and keyCertSign";
    /* A comparison gives -1, 0 or 1, and -2 for a date that cannot be read. */
    time_t now = time(NULL);
    if (openssl.ASN1_TIME_cmp_time_t(openssl.X509_get0_notAfter(certificate), now) <= 0)
        return "the certificate has expired";
    int start = openssl.ASN1_TIME_cmp_time_t(openssl.X509_get0_notBefore(certificate), now);
    if (start != -1 && start != 0)
        return "the certificate is not valid yet";
    return NULL;
}

static int read_certificates(struct authority *authority, const char *path,
                             const struct buffer *text)
{
    bool was_asked = false;
    AUTO_BIO BIO *reader = openssl_reader(text);
    X509 *first = openssl.PEM_read_bio_X509(reader, NULL, give_no_passphrase, &was_asked);
    if (!first)
        return refuse("caCertPath", path, "it holds no certificate in PEM form");
    authority->certificate = first;
    openssl.X509_up_ref(first);
    for (X509 *next = first; next;
         next = openssl.PEM_read_bio_X509(reader, NULL, give_no_passphrase, &was_asked))
        if (!openssl.sk_X509_push(authority->chain, next))
            abort();

    const char *flaw = flaw_of(first);
    return flaw ? refuse("caCertPath", path, flaw) : 0;
}

static int read_ca(struct authority *authority, const char *certificate_path, const char *key_path)
{
    AUTO_BUFFER struct buffer certificates = {0}, key = {0};
    int error;
    if ((error = read_file("caCertPath", certificate_path, &certificates)) < 0 ||
        (error = read_certificates(authority, certificate_path, &certificates)) < 0 ||
        (error = read_file("caKeyPath", key_path, &key)) < 0 ||
        (error = read_key(authority, key_path, &key)) < 0)
        return error;
    if (!openssl.X509_check_private_key(authority->certificate, authority->key))
        return refuse("caKeyPath", key_path, "it is not the key of caCertPath's first certificate");
    return 0;
}

int authority_new(const char *certificate_path, const char *key_path, struct authority **authority)
{
    struct authority *made = NEW(struct authority);
    pthread_mutex_init(&made->lock, NULL);
    made->chain = must(openssl.OPENSSL_sk_new_null());
    int error = certificate_path ? read_ca(made, certificate_path, key_path) : make_ca(made);
    if (error < 0) {
        authority_free(made);
        return error;
    }
    made->leaf_key = must(make_key());
    *authority = made;
    return 0;
}

static void forget_leaves(struct authority *authority)
{
    MAP_FOREACH(leaf, &authority->leaves)
        openssl.X509_free(((struct leaf *)leaf.value)->certificate);
    map_clear(&authority->leaves);
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    forget_leaves(authority);
    for (X509 *link; (link = openssl.OPENSSL_sk_pop(ossl_check_X509_sk_type(authority->chain)));)
        openssl.X509_free(link);
    openssl.sk_X509_free(authority->chain);
    openssl.X509_free(authority->certificate);
    openssl.EVP_PKEY_free(authority->key);
    openssl.EVP_PKEY_free(authority->leaf_key);
    pthread_mutex_destroy(&authority->lock);
    free(authority);
}

const X509 *authority_certificate(const struct authority *authority)
{
    return authority->certificate;
}

X509 *authority_issue(struct authority *authority, const struct tls_identity *identity)
{
    LOCKED(&authority->lock);
    size_t length = strlen(identity->name);
    if (authority->leaves.count == AUTHORITY_MAX_LEAVES &&
        !map_find(&authority->leaves, identity->name, length))
        forget_leaves(authority);

    struct leaf *leaf = map_insert(&authority->leaves, identity->name, length, sizeof(*leaf));
    time_t now = time(NULL);
    if (!leaf->certificate || llabs(now - leaf->issued) > LEAF_REUSE_TIME) {
        openssl.X509_free(leaf->certificate);
        *leaf = (struct leaf){make_leaf(authority, identity), now};
    }
    return leaf->certificate && openssl.X509_up_ref(leaf->certificate) ? leaf->certificate : NULL;
}

int authority_present(struct authority *authority, const struct tls_identity *identity, SSL *ssl)
{
    AUTO_X509 X509 *leaf = authority_issue(authority, identity);
    if (!leaf ||
        openssl.SSL_use_cert_and_key(ssl, leaf, authority->leaf_key, authority->chain, 1) != 1)
        return -EIO;
    return 0;
}
