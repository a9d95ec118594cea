/* The input as the records of a ClientHello, whole and in two pieces, and as a server's reply. */
#include "supervisor/relay/hello.h"
#include "supervisor/relay/tls/authority.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    hello_guess(data, size);
    hello_reply_is_final(&(struct hello_reply){0}, data, size);

    struct hello whole = {0}, pieces = {0};
    int result = hello_read(&pieces, data, size / 2);
    if (result == -EAGAIN)
        result = hello_read(&pieces, data, size);
    if (hello_read(&whole, data, size) != result || strcmp(whole.name, pieces.name) != 0)
        abort();
    /* A name that gets a certificate must not be a pattern. */
    struct tls_identity identity;
    if (tls_identity_parse(whole.name, &identity) == 0 && strchr(identity.name, '*'))
        abort();
    hello_clear(&whole);
    hello_clear(&pieces);
    return 0;
}
