#include "policy/lists/list_exports.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "policy/lists/list_columns.h"
#include "policy/text.h"

#define TOR_FINGERPRINT_DIGITS 40

/* Reads up to the next white space, and returns that place. */
static const char *read_argument(const char *at, struct token *word)
{
	size_t size;

	at = after_space(at);
	size = strcspn(at, " \t");
	snprintf(word->text, sizeof(word->text), "%.*s", (int)size, at);
	return at + size;
}

/* "create NAME TYPE OPTION...". `at` follows the first word. */
static int parse_ipset_create(struct list_export *export, const char *at, struct error *err)
{
	static const char *const types[] = {"hash:ip", "hash:net", "bitmap:ip", NULL};
	struct token name, type;
	const char *options = read_argument(read_argument(at, &name), &type);
	const char *netmask = strstr(options, " netmask ");
	char *end = NULL;
	unsigned long length = netmask ? strtoul(netmask + strlen(" netmask "), &end, 10) : 0;

	if (!strchr(type.text, ':'))
		return ROW_UNKNOWN;
	if (!is_one_of(type.text, types))
		return error_set(err, -EINVAL,
				 "the ipset %s is of type %s; a list holds only addresses, as "
				 "hash:ip, hash:net and bitmap:ip do",
				 text_quote(name.text).text, text_quote(type.text).text);
	if (strstr(options, " bitmask ") || (netmask && (!length || length > 128 || *end > ' ')))
		return error_set(err, -EINVAL, "the mask of the ipset %s is not a prefix length",
				 text_quote(name.text).text);
	*export = (struct list_export){EXPORT_IPSET, name, (unsigned int)length,
				       export->has_netmask || netmask};
	return ROW_NO_ENTRY;
}

/* "add NAME ENTRY OPTION...". In a set with a netmask, an address stands for its network. */
static int parse_ipset_add(struct list_export *export, const char *text, const char *at,
			   struct span *span, struct error *err)
{
	AUTO_FREE char *network = NULL;
	struct token name, entry;
	const char *options = read_argument(read_argument(at, &name), &entry);

	if (export->format != EXPORT_IPSET && !resembles_address(entry.text))
		return ROW_UNKNOWN;
	export->format = EXPORT_IPSET;
	if (export->has_netmask && strcmp(name.text, export->set.text) != 0)
		return error_set(err, -EINVAL,
				 "an ipset in this file has a netmask, so each \"add\" must follow "
				 "the \"create\" of its own set");
	/* ipset writes the flag last, or before the comment, which may hold any word. */
	if (strchr(options, '"') && strstr(options, "nomatch") > strchr(options, '"'))
		options = strrchr(options, '"');
	if (refuse_nomatch(text, options, err))
		return -EINVAL;
	if (export->netmask)
		network = memory_format("%s/%u", entry.text, export->netmask);
	return list_entry_parse(network ?: entry.text, span, err) ?: ROW_ENTRY;
}

static int parse_tor(struct list_export *export, const char *keyword, const char *at,
		     struct span *span, struct error *err)
{
	static const char *const dates[] = {"Published", "LastStatus", NULL};
	struct token value;

	read_argument(at, &value);
	if (!strcmp(keyword, "ExitAddress")) {
		export->format = EXPORT_TOR;
		return list_entry_parse(value.text, span, err) ?: ROW_ENTRY;
	}
	if (!strcmp(keyword, "ExitNode") &&
	    strspn(value.text, HEX_DIGITS) == TOR_FINGERPRINT_DIGITS) {
		export->format = EXPORT_TOR;
		return ROW_NO_ENTRY;
	}
	return export->format == EXPORT_TOR && is_one_of(keyword, dates) && !holds_address(at)
		       ? ROW_NO_ENTRY
		       : ROW_UNKNOWN;
}

bool ends_with_p2p_range(const char *text)
{
	const char *range = strrchr(text, ':');

	return range && !range[1 + strspn(range + 1, DIGITS ".- \t")] && strchr(range, '-') &&
	       holds_address(range);
}

int list_export_parse(struct list_export *export, const char *text, struct span *span,
		      struct error *err)
{
	struct token keyword;
	const char *at;

	/* A p2p row is "NAME:FIRST-LAST", and its name may be any text at all. */
	if (ends_with_p2p_range(text)) {
		export->format = EXPORT_P2P;
		return list_entry_parse(strrchr(text, ':') + 1, span, err) ?: ROW_ENTRY;
	}
	at = read_argument(text, &keyword);
	if (!strcmp(keyword.text, "create"))
		return parse_ipset_create(export, at, err);
	if (!strcmp(keyword.text, "add"))
		return parse_ipset_add(export, text, at, span, err);
	return parse_tor(export, keyword.text, at, span, err);
}
