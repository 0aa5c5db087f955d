#include "policy/values/webhook_url.h"

#include <errno.h>
#include <string.h>

#include <event2/http.h>

#include "base/memory.h"

static void free_uri(struct evhttp_uri **uri)
{
	if (*uri)
		evhttp_uri_free(*uri);
}

static int read_server(const struct evhttp_uri *uri, bool is_tls, struct webhook_url *url,
		       struct error *err)
{
	const char *host = evhttp_uri_get_host(uri) ? evhttp_uri_get_host(uri) : "";
	const char *unbracketed = host + (*host == '[');
	int written_port = evhttp_uri_get_port(uri), default_port = is_tls ? 443 : 80;
	AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(unbracketed, "]"), unbracketed);
	AUTO_FREE char *port = memory_format("%d", written_port < 0 ? default_port : written_port);

	if (!redis_address_set(&url->address, name, port))
		return error_set(err, -EINVAL,
				 "expected HOST or HOST:PORT after \"//\", with a port from 1 to "
				 "65535 and any IPv6 address in [ ]");
	url->address.transport = is_tls ? REDIS_OVER_TLS : REDIS_OVER_TCP;
	snprintf(url->authority, sizeof(url->authority), "%s%s%s", host,
		 written_port < 0 ? "" : ":", written_port < 0 ? "" : port);
	snprintf(url->origin, sizeof(url->origin), "%s://%s", is_tls ? "https" : "http",
		 url->authority);
	return 0;
}

static void read_secret_part(const struct evhttp_uri *uri, struct webhook_url *url)
{
	const char *login = evhttp_uri_get_userinfo(uri), *path = evhttp_uri_get_path(uri);
	const char *query = evhttp_uri_get_query(uri);

	if (login)
		snprintf(url->login, sizeof(url->login), "%s%s", login,
			 strchr(login, ':') ? "" : ":");
	snprintf(url->target, sizeof(url->target), "%s%s%s", *path ? path : "/", query ? "?" : "",
		 query ? query : "");
	url->has_secret = login || url->target[1];
}

int webhook_url_parse(const char *text, struct webhook_url *url, struct error *err)
{
	CLEANUP(free_uri) struct evhttp_uri *uri = NULL;
	bool is_tls = !strncasecmp(text, "https://", 8);

	*url = (struct webhook_url){0};
	if (!is_tls && strncasecmp(text, "http://", 7) != 0)
		return error_set(err, -EINVAL, "the URL must start with https:// or http://");
	if (strlen(text) > WEBHOOK_URL_MAX)
		return error_set(err, -EINVAL, "the URL is longer than the limit of %d bytes",
				 WEBHOOK_URL_MAX);
	if (strstr(text, WEBHOOK_HIDDEN))
		return error_set(err, -EINVAL,
				 "this URL is as weir shows it, without its secret part; write the "
				 "whole URL, or keep it in a file and write {url-file: PATH}");
	uri = evhttp_uri_parse(text);
	if (!uri || evhttp_uri_get_fragment(uri))
		return error_set(
			err, -EINVAL,
			"the URL is malformed; check its host and port, and percent-encode "
			"spaces, \"#\" and other special characters");
	read_secret_part(uri, url);
	return read_server(uri, is_tls, url, err);
}
