/*
 * OpenSSL 3 or 4, behind a table that dlopen fills: call `openssl.SSL_new(...)`. OpenSSL's macros
 * work in the same way, as long as the function that they expand to is listed.
 */
#pragma once

#include "policy/base/buffer.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* clang-format off */
#define OPENSSL_FUNCTIONS(F) \
    F(ASN1_STRING_set) F(ASN1_STRING_type_new) F(ASN1_TIME_cmp_time_t) F(BIO_clear_flags) \
    F(BIO_ctrl) F(BIO_free) F(BIO_get_data) F(BIO_meth_free) F(BIO_meth_new) F(BIO_meth_set_ctrl) \
    F(BIO_meth_set_read) F(BIO_meth_set_write) F(BIO_new) F(BIO_new_mem_buf) F(BIO_s_mem) \
    F(BIO_set_data) F(BIO_set_flags) F(BIO_set_init) F(BN_free) F(BN_new) F(BN_rand) \
    F(BN_to_ASN1_INTEGER) F(CRYPTO_free) F(ERR_clear_error) F(ERR_peek_error) \
    F(ERR_reason_error_string) F(EVP_PKEY_Q_keygen) F(EVP_PKEY_free) F(EVP_PKEY_is_a) \
    F(EVP_sha256) F(GENERAL_NAMES_free) F(GENERAL_NAMES_new) F(GENERAL_NAME_new) \
    F(GENERAL_NAME_set0_value) F(OPENSSL_init_ssl) F(OPENSSL_sk_free) F(OPENSSL_sk_new_null) \
    F(OPENSSL_sk_num) F(OPENSSL_sk_pop) F(OPENSSL_sk_push) F(OPENSSL_sk_value) F(PEM_read_bio) \
    F(PEM_read_bio_PrivateKey) F(PEM_read_bio_X509) F(PEM_write_bio) F(SSL_CTX_ctrl) \
    F(SSL_CTX_free) F(SSL_CTX_get0_param) F(SSL_CTX_new) F(SSL_CTX_set_alpn_select_cb) \
    F(SSL_CTX_set_cert_verify_callback) F(SSL_CTX_set_client_hello_cb) F(SSL_CTX_set_num_tickets) \
    F(SSL_CTX_set_options) F(SSL_CTX_set_security_level) F(SSL_CTX_set_verify) F(SSL_accept) \
    F(SSL_client_hello_get0_ext) F(SSL_connect) F(SSL_ctrl) F(SSL_free) F(SSL_get0_param) \
    F(SSL_get0_peer_certificate) F(SSL_get_error) F(SSL_get_ex_data) F(SSL_get_verify_result) \
    F(SSL_new) F(SSL_read_ex) F(SSL_set_alpn_protos) F(SSL_set_bio) F(SSL_set_ex_data) \
    F(SSL_shutdown) F(SSL_use_cert_and_key) F(SSL_write_ex) F(TLS_method) F(X509V3_EXT_nconf_nid) \
    F(X509V3_set_ctx) F(X509_EXTENSION_free) F(X509_NAME_add_entry_by_txt) F(X509_NAME_free) \
    F(X509_NAME_get0_der) F(X509_NAME_new) F(X509_STORE_CTX_get0_store) \
    F(X509_STORE_CTX_get0_untrusted) F(X509_STORE_add_cert) F(X509_VERIFY_PARAM_set1_host) \
    F(X509_VERIFY_PARAM_set1_ip) F(X509_VERIFY_PARAM_set_flags) F(X509_VERIFY_PARAM_set_hostflags) \
    F(X509_add1_ext_i2d) F(X509_add_ext) F(X509_check_ca) F(X509_check_private_key) F(X509_free) \
    F(X509_get0_notAfter) F(X509_get0_notBefore) F(X509_get0_subject_key_id) \
    F(X509_get_default_cert_dir) F(X509_get_issuer_name) F(X509_get_serialNumber) \
    F(X509_get_subject_name) F(X509_getm_notAfter) F(X509_getm_notBefore) F(X509_gmtime_adj) \
    F(X509_new) F(X509_set_issuer_name) F(X509_set_pubkey) F(X509_set_subject_name) \
    F(X509_set_version) F(X509_sign) F(X509_up_ref) F(X509_verify_cert) \
    F(X509_verify_cert_error_string) F(d2i_X509_AUX) F(i2d_X509)
/* clang-format on */

struct openssl {
#define OPENSSL_MEMBER(name) __typeof__(name) *(name);
    OPENSSL_FUNCTIONS(OPENSSL_MEMBER)
#undef OPENSSL_MEMBER
};

extern struct openssl openssl;

/* Fills the table and starts the library. Says why if it cannot. */
int openssl_load(void);

/* The first error that this thread's failed call left in OpenSSL's queue. */
const char *openssl_reason(void);

/* Reads from `text`, which must outlive it. */
BIO *openssl_reader(const struct buffer *text);

#define AUTO_BIO CLEANUP(openssl_release_bio)
#define AUTO_X509 CLEANUP(openssl_release_x509)

static inline void openssl_release_bio(BIO **bio)
{
    openssl.BIO_free(*bio);
}

static inline void openssl_release_x509(X509 **certificate)
{
    openssl.X509_free(*certificate);
}
