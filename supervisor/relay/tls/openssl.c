#include "supervisor/relay/tls/openssl.h"

#include "policy/base/complain.h"

#include <dlfcn.h>
#include <time.h>

struct openssl openssl;

#define NAME_OF(name) #name " "

/* Both releases have every function in the table, with the same constants and structures. */
static void *open_library(void)
{
    const int flags = RTLD_NOW | RTLD_LOCAL;
    const char *three = "libssl.so.3", *four = "libssl.so.4";
    bool prefers_four = OPENSSL_VERSION_MAJOR >= 4;
    return dlopen(prefers_four ? four : three, flags) ?: dlopen(prefers_four ? three : four, flags);
}

int openssl_load(void)
{
    /* Names in one string need no relocations, which every run would pay for at its start. */
    char names[] = OPENSSL_FUNCTIONS(NAME_OF);
    void *functions[sizeof(openssl) / sizeof(void *)];
    char *rest = names;

    void *library = open_library();
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!library || !(functions[i] = dlsym(library, strsep(&rest, " ")))) {
            complain("tlsTerminate needs OpenSSL 3 or 4 (Debian's libssl3): %s", dlerror());
            return -ELIBACC;
        }
    }
    memcpy(&openssl, functions, sizeof(openssl));

    /* A configuration file could weaken the checks, or name providers that open files later. */
    uint64_t options = OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS |
                       OPENSSL_INIT_LOAD_CRYPTO_STRINGS;
    if (!openssl.OPENSSL_init_ssl(options, NULL)) {
        complain("cannot start OpenSSL: %s", openssl_reason());
        return -ELIBBAD;
    }
    /* glibc's first gmtime_r would read the time zone, when files can no longer be opened. */
    tzset();
    return 0;
}

const char *openssl_reason(void)
{
    const char *reason = openssl.ERR_reason_error_string(openssl.ERR_peek_error());
    return reason ? reason : "no reason given";
}

BIO *openssl_reader(const struct buffer *text)
{
    return must(openssl.BIO_new_mem_buf(buffer_text(text), (int)text->length));
}
