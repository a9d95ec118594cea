#include "supervisor/relay/tls/roots.h"

#include "policy/base/complain.h"
#include "policy/base/map.h"
#include "policy/base/text.h"
#include "supervisor/relay/tls/tls.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Hidden, so that a script that empties $TMPDIR with a glob leaves it. */
#define BUNDLE_NAME ".stile-ca-bundle.pem"

enum {
    HASH_DIGITS = 8,
};

/* The first of these that exists is the system's. */
static const char *const system_files[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

static const struct {
    const char *name;
    bool only_if_set; /* its program falls back on one of the others */
} variables[] = {
    {"SSL_CERT_FILE"},           {"CURL_CA_BUNDLE"},          {"GIT_SSL_CAINFO"},
    {"NODE_EXTRA_CA_CERTS"},     {"REQUESTS_CA_BUNDLE"},      {"PIP_CERT"},
    {"CARGO_HTTP_CAINFO"},       {"AWS_CA_BUNDLE"},           {"DENO_CERT"},
    {"NIX_SSL_CERT_FILE", true}, {"NPM_CONFIG_CAFILE", true}, {"npm_config_cafile", true},
};

enum root_kind {
    SYSTEM_ROOT, /* taken to be well-formed */
    USER_ROOT,
    BUNDLE_ONLY,
};

struct root {
    bool is_trusted; /* for verifying servers */
    bool is_stored;
};

struct roots {
    struct map certificates; /* from DER to a struct root */
    pthread_mutex_t lock;
};

struct root_loader {
    struct roots *roots;
    BIO *bundle;
    struct map files; /* those read already, by device and inode */
};

static X509 *parse(const unsigned char *der, size_t size)
{
    return openssl.d2i_X509_AUX(NULL, &der, (long)size);
}

/* One damaged certificate would make OpenSSL's clients reject the whole bundle. */
static bool add_certificate(struct root_loader *loader, const char *label, const unsigned char *der,
                            size_t size, enum root_kind kind)
{
    struct map *certificates = &loader->roots->certificates;
    if (!map_find(certificates, der, size)) {
        AUTO_X509 X509 *parsed = NULL;
        if (size == 0 || (kind != SYSTEM_ROOT && !(parsed = parse(der, size))))
            return false;
        if (!openssl.PEM_write_bio(loader->bundle, label, "", der, (long)size))
            abort();
    }
    struct root *root = map_insert(certificates, der, size, sizeof(*root));
    root->is_trusted |= kind != BUNDLE_ONLY;
    return true;
}

/* -ENODATA if there is no certificate; -EBADMSG if one is damaged, though the rest are added. */
static int add_text(struct root_loader *loader, const struct buffer *text, enum root_kind kind)
{
    AUTO_BIO BIO *reader = openssl_reader(text);
    bool has_any = false, is_damaged = false;
    char *label, *header;
    unsigned char *der;
    long size;
    openssl.ERR_clear_error();
    while (openssl.PEM_read_bio(reader, &label, &header, &der, &size)) {
        if (!strcmp(label, PEM_STRING_X509) || !strcmp(label, PEM_STRING_X509_TRUSTED)) {
            has_any = true;
            is_damaged |= !add_certificate(loader, label, der, size, kind);
        }
        explicit_bzero(der, size);
        openssl.OPENSSL_free(label);
        openssl.OPENSSL_free(header);
        openssl.OPENSSL_free(der);
    }
    if (is_damaged || ERR_GET_REASON(openssl.ERR_peek_error()) != PEM_R_NO_START_LINE)
        return -EBADMSG;
    return has_any ? 0 : -ENODATA;
}

static int add_file(struct root_loader *loader, int dir, const char *path, enum root_kind kind)
{
    struct stat status;
    if (fstatat(dir, path, &status, 0) < 0)
        return last_error();
    const uint64_t file[] = {status.st_dev, status.st_ino};
    if (map_find(&loader->files, file, sizeof(file)))
        return 0;

    AUTO_BUFFER struct buffer text = {0};
    int error = buffer_read_file(&text, dir, path, ROOTS_MAX_FILE_SIZE);
    if (error == 0 && (error = add_text(loader, &text, kind)) == 0)
        map_insert(&loader->files, file, sizeof(file), sizeof(bool));
    return error;
}

/* OpenSSL trusts only the entries that `openssl rehash` makes, such as 5ad8a5d6.0. */
static bool is_hashed_name(const char *name)
{
    if (strspn(name, "0123456789abcdef") != HASH_DIGITS || name[HASH_DIGITS] != '.')
        return false;
    const char *number = name + HASH_DIGITS + 1;
    return *number && !number[strspn(number, "0123456789")];
}

static void add_folders(struct root_loader *loader, const char *list)
{
    AUTO_FREE char *copy = copy_string(list);
    for (char *rest = copy, *path; (path = strsep(&rest, ":"));) {
        AUTO_DIR DIR *folder = opendir(path);
        for (const struct dirent *entry; folder && (entry = readdir(folder));)
            if (is_hashed_name(entry->d_name))
                (void)add_file(loader, dirfd(folder), entry->d_name, USER_ROOT);
    }
}

static const char *explain(int error)
{
    switch (error) {
    case -ENODATA:
        return "it holds no certificate in PEM form";
    case -EBADMSG:
        return "it holds a damaged certificate";
    case -EINVAL:
        return "not a regular file";
    case -EFBIG:
        return "it is over 16 MiB";
    default:
        return strerror(-error);
    }
}

static int add_server_roots(struct root_loader *loader, const struct policy_words *extra_paths)
{
    for (size_t i = 0; i < COUNT_OF(system_files); i++)
        if (add_file(loader, AT_FDCWD, system_files[i], SYSTEM_ROOT) != -ENOENT)
            break;
    add_folders(loader, openssl.X509_get_default_cert_dir());

    const char *folders = getenv("SSL_CERT_DIR"), *file = getenv("SSL_CERT_FILE");
    if (folders)
        add_folders(loader, folders);
    int error = file && *file ? add_file(loader, AT_FDCWD, file, USER_ROOT) : 0;
    if (error < 0)
        complain("warning: SSL_CERT_FILE: %s: %s", file, explain(error));

    for (size_t i = 0; i < extra_paths->count; i++) {
        const char *path = extra_paths->items[i];
        if ((error = add_file(loader, AT_FDCWD, path, USER_ROOT)) < 0) {
            complain("tlsTerminate.extraCaCertPaths: %s: %s", path, explain(error));
            return error;
        }
    }
    return 0;
}

static void add_ca(struct root_loader *loader, const X509 *ca)
{
    unsigned char *der = NULL;
    int size = openssl.i2d_X509(ca, &der);
    if (size <= 0 || !add_certificate(loader, PEM_STRING_X509, der, size, BUNDLE_ONLY))
        abort();
    openssl.OPENSSL_free(der);
}

/* Comes after the servers' roots, as a file is read only once. */
static void add_client_roots(struct root_loader *loader, const char *ca_path)
{
    if (ca_path)
        (void)add_file(loader, AT_FDCWD, ca_path, BUNDLE_ONLY);
    /* A client still needs the roots that its variable named before, for excluded domains. */
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *path = getenv(variables[i].name);
        if (path)
            (void)add_file(loader, AT_FDCWD, path, BUNDLE_ONLY);
    }
}

static int write_bundle(BIO *bundle, const char *folder)
{
    struct buffer text = {0};
    text.length = (size_t)openssl.BIO_get_mem_data(bundle, &text.data);
    AUTO_FREE char *path = text_format("%s/" BUNDLE_NAME, folder);
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    int error = fd < 0 ? last_error() : buffer_write_fd(&text, fd);
    if (error < 0)
        complain("cannot write the run's CA bundle %s: %s", path, strerror(-error));
    return error;
}

int roots_new(const struct policy_relay *settings, const X509 *ca, const char *folder,
              struct roots **roots)
{
    AUTO_BIO BIO *bundle = must(openssl.BIO_new(openssl.BIO_s_mem()));
    struct root_loader loader = {NEW(struct roots), bundle};
    pthread_mutex_init(&loader.roots->lock, NULL);

    add_ca(&loader, ca);
    int error = add_server_roots(&loader, &settings->extra_ca_paths);
    if (error == 0) {
        add_client_roots(&loader, settings->ca_cert_path);
        error = write_bundle(bundle, folder);
    }
    map_clear(&loader.files);
    if (error < 0)
        roots_free(loader.roots);
    else
        *roots = loader.roots;
    return error;
}

void roots_free(struct roots *roots)
{
    if (!roots)
        return;
    map_clear(&roots->certificates);
    pthread_mutex_destroy(&roots->lock);
    free(roots);
}

/* Stores the roots whose DER contains `name`, and returns whether there is one. "" selects all. */
static bool store_matching(struct roots *roots, X509_STORE *store, const void *name, size_t size)
{
    bool has_found = false;
    MAP_FOREACH(der, &roots->certificates) {
        struct root *root = der.value;
        if (!root->is_trusted || !memmem(der.key, der.key_size, name, size))
            continue;
        AUTO_X509 X509 *certificate = root->is_stored ? NULL : parse(der.key, der.key_size);
        if (certificate)
            openssl.X509_STORE_add_cert(store, certificate);
        root->is_stored = has_found = true;
    }
    return has_found;
}

/* Parses only the roots that a chain may need: OpenSSL 3.0 takes tens of milliseconds for all. */
static void store_candidates(struct roots *roots, X509_STORE *store, STACK_OF(X509) * chain)
{
    LOCKED(&roots->lock);
    bool has_found = false;
    for (int i = 0; i < openssl.sk_X509_num(chain); i++) {
        const X509 *link = openssl.OPENSSL_sk_value(ossl_check_const_X509_sk_type(chain), i);
        const unsigned char *name;
        size_t size;
        if (openssl.X509_NAME_get0_der(openssl.X509_get_issuer_name(link), &name, &size))
            has_found |= store_matching(roots, store, name, size);
    }
    /* OpenSSL also matches names that differ in case or encoding. */
    if (!has_found)
        store_matching(roots, store, "", 0);
}

int roots_verify(X509_STORE_CTX *check, void *roots)
{
    store_candidates(roots, openssl.X509_STORE_CTX_get0_store(check),
                     openssl.X509_STORE_CTX_get0_untrusted(check));
    return openssl.X509_verify_cert(check) == 1;
}

int tls_prepare_environment(const char *folder)
{
    AUTO_FREE char *path = text_format("%s/" BUNDLE_NAME, folder);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if ((!variables[i].only_if_set || getenv(variables[i].name)) &&
            setenv(variables[i].name, path, 1) < 0)
            return last_error();
    return 0;
}
