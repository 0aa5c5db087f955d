#include "redis/tls.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/clock.h"
#include "base/sandbox.h"
#include "policy/values/redis_url.h"

static uint64_t file_change_ns(const char *path)
{
	struct stat status;

	if (!path || stat(path, &status))
		return 0;
	return (uint64_t)status.st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_ctim.tv_nsec;
}

static int refuse_file(const char *key, const char *path, struct error *err)
{
	unsigned long code = ERR_get_error();
	const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
							      : ERR_reason_error_string(code);

	ERR_clear_error();
	error_set(err, -EINVAL, "cannot use %s %s: %s", key, path,
		  reason ? reason : "it is not in PEM format");
	return ERR_SYSTEM_ERROR(code) && ERR_GET_REASON(code) == EACCES
		       ? sandbox_advise(err, -EINVAL, SANDBOX_READ_ANY_FILE)
		       : -EINVAL;
}

static int configure(SSL_CTX *context, const struct redis_settings *settings, struct error *err)
{
	const char *key_file = settings->key_file ? settings->key_file : settings->cert_file;

	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, settings->verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
	/* With no passphrase at all, OpenSSL would wait for one on the terminal. */
	SSL_CTX_set_default_passwd_cb_userdata(context, "");
	if (settings->ca_file && !SSL_CTX_load_verify_locations(context, settings->ca_file, NULL))
		return refuse_file("ca-file", settings->ca_file, err);
	if (!settings->ca_file && settings->verify && !SSL_CTX_set_default_verify_paths(context))
		return refuse_file("the system's", "authorities", err);
	if (!settings->cert_file)
		return 0;
	if (!SSL_CTX_use_certificate_chain_file(context, settings->cert_file))
		return refuse_file("cert-file", settings->cert_file, err);
	if (!SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) ||
	    !SSL_CTX_check_private_key(context))
		return refuse_file("the key in", key_file, err);
	return 0;
}

int redis_tls_load(struct redis_tls *tls, const struct redis_settings *settings, struct error *err)
{
	uint64_t changed_ns = file_change_ns(settings->ca_file) +
			      file_change_ns(settings->cert_file) +
			      file_change_ns(settings->key_file);
	SSL_CTX *context;

	if (tls->context && changed_ns == tls->changed_ns)
		return 0;
	ERR_clear_error();
	context = SSL_CTX_new(TLS_client_method());
	if (!context)
		return error_set(err, -ENOMEM, "cannot start OpenSSL");
	if (configure(context, settings, err)) {
		SSL_CTX_free(context);
		return -EINVAL;
	}
	redis_tls_free(tls);
	*tls = (struct redis_tls){context, changed_ns};
	return 0;
}

void redis_tls_free(struct redis_tls *tls)
{
	SSL_CTX_free(TAKE(tls->context));
}

/* Whether the host of any URL equals `host` or, if that is NULL, is named by `certificate`. */
static bool urls_have(const string_list *urls, const char *host, X509 *certificate)
{
	for (size_t i = 0; i < urls->count; i++) {
		struct redis_url url;
		struct error ignored;

		if (!redis_url_parse(urls->items[i], &url, &ignored) &&
		    (host ? !strcmp(host, url.address.host)
			  : X509_check_host(certificate, url.address.host, 0, 0, NULL) == 1))
			return true;
	}
	return false;
}

/* A Cluster may announce its nodes by address, and have one certificate for the name in `url`. */
static int verify_announced(int is_valid, X509_STORE_CTX *check)
{
	const SSL *session =
		X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
	int flaw = X509_STORE_CTX_get_error(check);

	if (is_valid ||
	    (flaw != X509_V_ERR_IP_ADDRESS_MISMATCH && flaw != X509_V_ERR_HOSTNAME_MISMATCH) ||
	    !urls_have(SSL_get_app_data(session), NULL, X509_STORE_CTX_get0_cert(check)))
		return is_valid;
	X509_STORE_CTX_set_error(check, X509_V_OK);
	return true;
}

struct bufferevent *redis_tls_start(const struct redis_tls *tls, struct event_base *base, int fd,
				    const char *host, string_list *urls)
{
	SSL *session = SSL_new(tls->context);

	if (!session)
		return NULL;
	if (!urls_have(urls, host, NULL)) {
		SSL_set_app_data(session, urls);
		SSL_set_verify(session, SSL_get_verify_mode(session), verify_announced);
	}
	/* An address is no server name, so it gets no SNI. */
	if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) &&
	    (!SSL_set1_host(session, host) || !SSL_set_tlsext_host_name(session, host))) {
		SSL_free(session);
		return NULL;
	}
	ERR_clear_error();
	return bufferevent_openssl_socket_new(base, fd, session, BUFFEREVENT_SSL_CONNECTING,
					      BEV_OPT_CLOSE_ON_FREE);
}

bool redis_tls_explain(struct bufferevent *stream, struct error *err)
{
	SSL *session = bufferevent_openssl_get_ssl(stream);
	const char *reason = NULL;
	unsigned long code;

	if (!session)
		return false;
	if (SSL_get_verify_mode(session) && SSL_get_verify_result(session) != X509_V_OK)
		return error_set(err, -EPROTO, "its certificate is refused: %s",
				 X509_verify_cert_error_string(SSL_get_verify_result(session)));
	while ((code = bufferevent_get_openssl_error(stream)))
		if (ERR_GET_LIB(code) == ERR_LIB_SSL)
			reason = ERR_reason_error_string(code);
	return reason && error_set(err, -EPROTO, "TLS failed: %s", reason);
}
