/*
 * The notifier against servers on loopback. They share its event loop, so a notifier that blocked
 * would get no answer. The tests move the clock forward in place of waiting.
 */
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/bytes.h"
#include "daemon/telemetry/http_post.h"
#include "daemon/telemetry/notify.h"
#include "unit/support/check.h"

#define SECRET "hunter2"
#define SILENT (-1) /* in place of a status: the server never answers */

struct identity {
	EVP_PKEY *key;
	X509 *certificate;
};

static struct identity trusted, untrusted;
static _Atomic time_t skipped_s;

static struct fixture {
	struct event_base *base;
	struct notifier *notifier;
	struct evhttp *server;
	SSL_CTX *tls;
	unsigned int port;
	int statuses[8]; /* of the first answers; 0 and all later ones are 200 */
	size_t requests;
	bytes bodies;	/* of all requests, joined */
	char head[512]; /* the last request's target and headers */
	int log_fd, real_stderr;
} the;

/* Takes the place of libc's, for libevent too. */
int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-*) */
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);

	now->tv_sec += clock == CLOCK_REALTIME ? 0 : skipped_s;
	return result;
}

/* With no issuer it makes an authority. */
static struct identity certify(const char *name, const struct identity *issuer)
{
	struct identity made = {EVP_EC_gen("P-256"), X509_new()};
	X509 *certificate = made.certificate;
	X509_EXTENSION *extension =
		issuer ? X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, name)
		       : X509V3_EXT_conf_nid(NULL, NULL, NID_basic_constraints, "CA:TRUE");

	issuer = issuer ? issuer : &made;
	X509_set_version(certificate, X509_VERSION_3);
	X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "O", MBSTRING_ASC,
				   (const unsigned char *)name, -1, -1, 0);
	X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate));
	X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
	X509_set_pubkey(certificate, made.key);
	X509_add_ext(certificate, extension, -1);
	X509_EXTENSION_free(extension);
	assert_true(X509_sign(certificate, issuer->key, EVP_sha256()));
	return made;
}

static struct bufferevent *accept_tls(struct event_base *base, void *context)
{
	return bufferevent_openssl_socket_new(base, -1, SSL_new(context), BUFFEREVENT_SSL_ACCEPTING,
					      BEV_OPT_CLOSE_ON_FREE);
}

static void serve_tls(const char *name, const struct identity *issuer)
{
	struct identity server = certify(name, issuer);

	SSL_CTX_free(the.tls);
	the.tls = SSL_CTX_new(TLS_server_method());
	SSL_CTX_use_certificate(the.tls, server.certificate);
	SSL_CTX_use_PrivateKey(the.tls, server.key);
	X509_free(server.certificate);
	EVP_PKEY_free(server.key);
	evhttp_set_bevcb(the.server, accept_tls, the.tls);
}

static const char *header(struct evhttp_request *request, const char *name)
{
	const char *value = evhttp_find_header(evhttp_request_get_input_headers(request), name);

	return value ? value : "-";
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct evbuffer *body = evhttp_request_get_input_buffer(request);
	int status = the.requests < ARRAY_SIZE(the.statuses) ? the.statuses[the.requests] : 0;

	the.requests++;
	bytes_format(&the.bodies, "%.*s", (int)evbuffer_get_length(body),
		     (const char *)evbuffer_pullup(body, -1));
	snprintf(the.head, sizeof(the.head), "%s %s %s %s", evhttp_request_get_uri(request),
		 header(request, "Host"), header(request, "Content-Type"),
		 header(request, "Authorization"));
	evhttp_add_header(evhttp_request_get_output_headers(request), "Location", "/elsewhere");
	if (status != SILENT)
		evhttp_send_reply(request, status ? status : HTTP_OK, SECRET, NULL);
}

/* The first call takes any free port, and later ones take the same. */
static struct evhttp_bound_socket *start_listening(void)
{
	struct evhttp_bound_socket *bound =
		evhttp_bind_socket_with_handle(the.server, "127.0.0.1", (uint16_t)the.port);
	struct sockaddr_in address = {0};
	socklen_t size = sizeof(address);

	assert_non_null(bound);
	getsockname(evhttp_bound_socket_get_fd(bound), (struct sockaddr *)&address, &size);
	the.port = ntohs(address.sin_port);
	return bound;
}

static bool logged(const char *part)
{
	char text[8192] = "";

	return pread(the.log_fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, part);
}

static int set_up(void **state)
{
	the = (struct fixture){.base = event_base_new(),
			       .log_fd = memfd_create("log", 0),
			       .real_stderr = dup(STDERR_FILENO)};
	the.notifier = notifier_open(the.base, (struct redis_hooks){0});
	the.server = evhttp_new(the.base);
	evhttp_set_allowed_methods(the.server, EVHTTP_REQ_POST);
	evhttp_set_gencb(the.server, on_request, NULL);
	*state = start_listening();
	return dup2(the.log_fd, STDERR_FILENO) < 0;
}

/* Fails any test that logged the secret. */
static int tear_down(void **state)
{
	bool has_leaked;

	notifier_close(the.notifier);
	has_leaked = logged(SECRET);
	evhttp_free(the.server);
	event_base_dispatch(the.base);
	event_base_free(the.base);
	SSL_CTX_free(the.tls);
	bytes_free(&the.bodies);
	dup2(the.real_stderr, STDERR_FILENO);
	close(the.real_stderr);
	close(the.log_fd);
	return has_leaked;
}

/* Each turn of the loop moves the clock on by `step_s`. */
#define run_until(condition, step_s)                                                               \
	for (int turn = 0; !(condition); turn++, skipped_s += (step_s)) {                          \
		if (turn == 30000)                                                                 \
			fail_msg("waited in vain for %s", #condition);                             \
		event_base_loop(the.base, EVLOOP_NONBLOCK);                                        \
		usleep(1000);                                                                      \
	}

static void post_to(const char *url, int number)
{
	json_auto_t *body = json_pack("[i]", number);

	notifier_post(the.notifier, url, body);
}

static void post(const char *origin, int number)
{
	AUTO_FREE char *url = memory_format("%s:%u/" SECRET "?" SECRET, origin, the.port);

	post_to(url, number);
}

static void a_post_has_the_target_the_login_and_the_json(void **state)
{
	AUTO_FREE char *head = memory_format("/" SECRET "?" SECRET
					     " localhost:%u application/json Basic bWU6cEBzcw==",
					     the.port);

	post_to(NULL, 0);
	post("http://me:p%40ss@localhost", 1);
	run_until(the.requests == 1, 0);
	assert_string_equal(the.head, head);
	assert_string_equal(the.bodies.items, "[1]");
}

static void https_reaches_a_certified_name_or_address(void **state)
{
	serve_tls("DNS:localhost,IP:127.0.0.1", &trusted);
	post("https://localhost", 1);
	post("https://127.0.0.1", 2);
	run_until(the.requests == 2, 0);
	assert_string_equal(the.bodies.items, "[1][2]");
	assert_false(logged("notify"));
}

static void a_wrong_certificate_gets_no_post(void **state)
{
	static const struct {
		const char *origin, *name, *message;
		const struct identity *issuer;
	} cases[] = {
		{"https://127.0.0.1", "IP:127.0.0.1", "refused: unable to get local", &untrusted},
		{"https://127.0.0.1", "IP:127.0.0.2", "refused: IP address mismatch", &trusted},
		{"https://localhost", "DNS:other.test", "refused: hostname mismatch", &trusted},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		serve_tls(cases[i].name, cases[i].issuer);
		post(cases[i].origin, 1);
		run_until(logged(cases[i].message), 0);
		notifier_close(the.notifier);
		the.notifier = notifier_open(the.base, (struct redis_hooks){0});
	}
	assert_int_equal(the.requests, 0);
}

static void a_failure_that_may_pass_is_retried_in_order(void **state)
{
	memcpy(the.statuses, (int[]){500, 200, 408, 204, 429}, 5 * sizeof(int));
	for (int i = 1; i <= 3; i++)
		post("http://" SECRET ":" SECRET "@127.0.0.1", i);
	run_until(the.requests == 6, 0);
	assert_string_equal(the.bodies.items, "[1][1][2][2][3][3]");
	assert_true(logged("status 500; retrying"));
	assert_true(logged("a retry reached http://127.0.0.1:"));
}

static void a_refusal_or_redirect_ends_the_post(void **state)
{
	memcpy(the.statuses, (int[]){404, 307}, 2 * sizeof(int));
	for (int i = 1; i <= 3; i++)
		post("http://127.0.0.1", i);
	run_until(the.requests == 3, 0);
	assert_string_equal(the.bodies.items, "[1][2][3]");
	assert_true(logged("status 404\n"));
	assert_true(logged("follows no redirect"));
}

static void a_silent_server_is_asked_again(void **state)
{
	the.statuses[0] = SILENT;
	post("http://127.0.0.1", 1);
	run_until(the.requests == 1, 0);
	skipped_s += HTTP_POST_TIMEOUT_S;
	run_until(logged("a retry reached"), 0);
	assert_true(logged("no answer in 10 s"));
	assert_string_equal(the.bodies.items, "[1][1]");
}

static void retries_end_and_the_next_post_goes_on(void **state)
{
	uint64_t start_ns = boot_ns();

	evhttp_del_accept_socket(the.server, *state);
	post("http://127.0.0.1", 1);
	run_until(logged("cannot connect; retrying"), 0);
	run_until(logged("gave up"), 1);
	assert_true(boot_ns() - start_ns >= NOTIFY_RETRY_FOR_MIN * (60 * SECOND_NS));
	start_listening();
	post("http://127.0.0.1", 2);
	run_until(the.requests == 1, 0);
	assert_string_equal(the.bodies.items, "[2]");
}

static void a_full_queue_drops_the_oldest_that_waits(void **state)
{
	for (int i = 1; i <= NOTIFY_MAX_POSTS + 2; i++)
		post("http://127.0.0.1", i);
	run_until(the.requests == NOTIFY_MAX_POSTS, 0);
	assert_memory_equal(the.bodies.items, "[1][4][5]", 9);
	assert_non_null(strstr(the.bodies.items, "[65][66]"));
	assert_true(logged("the queue is full"));
}

static void a_url_file_is_read_for_each_try(void **state)
{
	AUTO_CLOSE int fd = memfd_create("url", 0);
	AUTO_FREE char *path = memory_format("/proc/self/fd/%d", fd);

	dprintf(fd, SECRET "\n");
	post_to(path, 1);
	run_until(logged("must start with https://"), 0);
	lseek(fd, 0, SEEK_SET);
	dprintf(fd, "http://127.0.0.1:%u/" SECRET "\n", the.port);
	run_until(logged("a retry reached"), 0);
	assert_string_equal(the.bodies.items, "[1]");
}

static void closing_does_not_wait_for_an_answer(void **state)
{
	serve_tls("IP:127.0.0.1", &trusted);
	the.statuses[0] = SILENT;
	post("https://127.0.0.1", 1);
	post("https://127.0.0.1", 2);
	run_until(the.requests == 1, 0);
	notifier_close(TAKE(the.notifier));
	assert_true(logged("2 posts not delivered"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_post_has_the_target_the_login_and_the_json),
		TEST(https_reaches_a_certified_name_or_address),
		TEST(a_wrong_certificate_gets_no_post),
		TEST(a_failure_that_may_pass_is_retried_in_order),
		TEST(a_refusal_or_redirect_ends_the_post),
		TEST(a_silent_server_is_asked_again),
		TEST(retries_end_and_the_next_post_goes_on),
		TEST(a_full_queue_drops_the_oldest_that_waits),
		TEST(a_url_file_is_read_for_each_try),
		TEST(closing_does_not_wait_for_an_answer),
	};
	AUTO_FCLOSE FILE *authorities = tmpfile();
	AUTO_FREE char *path = memory_format("/proc/self/fd/%d", fileno(authorities));

	signal(SIGPIPE, SIG_IGN);
	trusted = certify("trusted", NULL);
	untrusted = certify("untrusted", NULL);
	PEM_write_X509(authorities, trusted.certificate);
	fflush(authorities);
	setenv("SSL_CERT_FILE", path, true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
