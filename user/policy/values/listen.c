/* An address and port to listen on. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/values.h"

#define LOOPBACK "127.0.0.1"

struct listen_text listen_format(const struct listen_address *address)
{
	struct listen_text text;

	snprintf(text.text, sizeof(text.text),
		 address->host.family == FAMILY_IPV6 ? "[%s]:%u" : "%s:%u",
		 prefix_format(&address->host).text, address->port);
	return text;
}

bool listen_equal(const struct listen_address *a, const struct listen_address *b)
{
	return a->port == b->port && !prefix_compare(&a->host, &b->host);
}

static int parse_host(char *text, struct prefix *host, struct error *err)
{
	size_t length = strlen(text);

	if (!strcasecmp(text, "localhost"))
		return prefix_parse(LOOPBACK, host, err);
	if (strchr(text, '/'))
		return -EINVAL;
	if (*text != '[' || text[length - 1] != ']')
		return strchr(text, ':') ? -EINVAL : prefix_parse(text, host, err);
	text[length - 1] = '\0';
	return prefix_parse(text + 1, host, err);
}

static int parse_listen(const struct key *key, void *owner, const char *text, struct error *err)
{
	AUTO_FREE char *copy = memory_format(strchr(text, ':') ? "%s" : LOOPBACK ":%s", text);
	struct listen_address address = {0}, *field = field_of(key, owner);
	char *digits = strrchr(copy, ':'), *end;
	unsigned long port;

	if (!strcasecmp(text, "off")) {
		*field = address;
		return 0;
	}
	*digits++ = '\0';
	port = strtoul(digits, &end, 10);
	if (!isdigit((unsigned char)*digits) || *end || !port || port > UINT16_MAX ||
	    parse_host(copy, &address.host, err))
		return error_set(err, -EINVAL,
				 "%s is no address and port; write 9473 for loopback, "
				 "0.0.0.0:9473, \"[::1]:9473\" or off",
				 text_quote(text).text);
	address.port = (uint16_t)port;
	*field = address;
	return 0;
}

static json_t *format_listen(const struct key *key, const void *owner)
{
	const struct listen_address *address = field_of(key, owner);

	return address->port ? json_string(listen_format(address).text) : NULL;
}

const struct value_type value_listen = {.parse = parse_listen, .format = format_listen};
