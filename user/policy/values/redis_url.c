#include "policy/values/redis_url.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "policy/text.h"
#include "policy/values/values.h"

#define SERVER_PORT   "6379"
#define SENTINEL_PORT "26379"

static const char *const schemes[] = {
	[REDIS_OVER_TCP] = "redis://",
	[REDIS_OVER_TLS] = "rediss://",
	[REDIS_OVER_UNIX] = "unix://",
};

static bool read_number(const char *text, unsigned long most, uint32_t *number)
{
	unsigned long value = strtoul(text, NULL, 10);

	*number = (uint32_t)value;
	return *text && !text[strspn(text, "0123456789")] && value <= most;
}

bool redis_address_set(struct redis_address *address, const char *host, const char *port)
{
	size_t size = strlen(host);
	struct in6_addr ipv6;
	uint32_t number;

	if (!size || size >= sizeof(address->host) ||
	    (strspn(host, NAME_LETTERS) != size && inet_pton(AF_INET6, host, &ipv6) != 1) ||
	    !read_number(port, UINT16_MAX, &number) || !number)
		return false;
	memmove(address->host, host, size + 1);
	address->port = (uint16_t)number;
	return true;
}

bool redis_address_equal(const struct redis_address *a, const struct redis_address *b)
{
	return a->transport == b->transport && a->port == b->port && !strcmp(a->host, b->host);
}

struct redis_address_text redis_address_format(const struct redis_address *address)
{
	const char *scheme = schemes[address->transport];
	struct redis_address_text out;

	if (address->transport == REDIS_OVER_UNIX)
		snprintf(out.text, sizeof(out.text), "%s%s", scheme, address->host);
	else
		snprintf(out.text, sizeof(out.text),
			 strchr(address->host, ':') ? "%s[%s]:%u" : "%s%s:%u", scheme,
			 address->host, address->port);
	return out;
}

int redis_check_user(const char *user, struct error *err)
{
	if (strchr(user, ':'))
		return error_set(err, -EINVAL, REDIS_NO_PASSWORDS);
	if (strlen(user) > REDIS_USER_MAX || strchr(user, ' ') || !text_is_visible(user))
		return error_set(err, -EINVAL,
				 "a user's name has at most %d bytes, and no space or control "
				 "character",
				 REDIS_USER_MAX);
	return 0;
}

static int read_database(const char *text, struct redis_url *url, struct error *err)
{
	url->has_database = true;
	if (read_number(text, REDIS_MAX_DATABASE, &url->database))
		return 0;
	return error_set(err, -EINVAL, "the database must be a number from 0 to %d",
			 REDIS_MAX_DATABASE);
}

static int read_path(const char *path, struct redis_url *url, struct error *err)
{
	size_t most = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1;

	if (path[0] != '/' || !path[1] || strlen(path) > most || !text_is_visible(path))
		return error_set(err, -EINVAL,
				 "a socket needs an absolute path of at most %zu bytes, as in "
				 "unix:///run/redis/redis.sock",
				 most);
	memcpy(url->address.host, path, strlen(path) + 1);
	return 0;
}

static int read_host(char *rest, const char *default_port, struct redis_url *url, struct error *err)
{
	char *port = strsep(&rest, "/"), *host;

	if (*port == '[' && strchr(port, ']')) {
		host = strsep(&port, "]") + 1;
		port = *port == ':' ? port + 1 : *port ? "" : NULL;
	} else {
		host = strsep(&port, ":");
	}
	if (!redis_address_set(&url->address, host, port ? port : default_port))
		return error_set(err, -EINVAL,
				 "expected HOST or HOST:PORT, with a port from 1 to 65535 and any "
				 "IPv6 address in [ ]; a password goes in password-file or "
				 "password-env");
	return rest && *rest ? read_database(rest, url, err) : 0;
}

/* `rest` follows the scheme. */
static int read_rest(const char *text, const char *default_port, struct redis_url *url,
		     struct error *err)
{
	AUTO_FREE char *copy = memory_format("%s", text);
	char *rest = copy, *query, *at = *text == '/' ? NULL : strrchr(copy, '@');

	if (at) {
		*at = '\0';
		if (redis_check_user(copy, err))
			return -EINVAL;
		if (strpbrk(copy, "%/?"))
			return error_set(err, -EINVAL,
					 "a user with %%, / or ? in its name needs the key user");
		memcpy(url->user, copy, strlen(copy) + 1);
		rest = at + 1;
	}
	query = rest;
	strsep(&query, "?");
	if (query && strcasestr(query, "pass"))
		return error_set(err, -EINVAL, REDIS_NO_PASSWORDS);
	if (query && strncmp(query, "db=", 3) != 0)
		return error_set(err, -EINVAL, "only db=NUMBER may follow a \"?\"");
	if (query && read_database(query + 3, url, err))
		return -EINVAL;
	if (url->address.transport == REDIS_OVER_UNIX)
		return read_path(rest, url, err);
	return read_host(rest, default_port, url, err);
}

static bool skip_scheme(const char **text, struct redis_url *url)
{
	*url = (struct redis_url){0};
	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
		if (strncasecmp(*text, schemes[i], strlen(schemes[i])) != 0)
			continue;
		url->address.transport = (enum redis_transport)i;
		*text += strlen(schemes[i]);
		return true;
	}
	return false;
}

int redis_url_parse(const char *text, struct redis_url *url, struct error *err)
{
	if (skip_scheme(&text, url))
		return read_rest(text, SERVER_PORT, url, err);
	return error_set(err, -EINVAL,
			 "expected redis://HOST, rediss://HOST for TLS, or unix:///PATH; a "
			 "password goes in password-file or password-env");
}

int redis_sentinel_parse(const char *text, struct redis_address *address, struct error *err)
{
	struct redis_url url;

	skip_scheme(&text, &url);
	if (read_rest(text, SENTINEL_PORT, &url, err))
		return -EINVAL;
	if (url.address.transport == REDIS_OVER_UNIX || url.user[0] || url.has_database)
		return error_set(err, -EINVAL,
				 "expected HOST:PORT, or rediss://HOST:PORT for TLS; the user and "
				 "the database have keys of their own");
	*address = url.address;
	return 0;
}
