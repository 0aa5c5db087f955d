/* The table of the keys under `redis`. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/redis.h"
#include "policy/text.h"
#include "policy/values/redis_url.h"
#include "policy/values/values.h"

#define FIELD(member) offsetof(struct redis_settings, member)

static int parse_text(const struct key *key, void *owner, const char *text, struct error *err)
{
	char **field = field_of(key, owner);

	(void)err;
	free(*field);
	*field = memory_format("%s", text);
	return 0;
}

static json_t *format_text(const struct key *key, const void *owner)
{
	return json_string(*(char **)field_of(key, owner));
}

static int parse_word(const struct key *key, void *owner, const char *text, struct error *err)
{
	if (strlen(text) > RULE_NAME_MAX || text[strspn(text, NAME_LETTERS ":")])
		return error_set(err, -EINVAL,
				 "%s must be 1 to %d letters, digits, \"-\", \"_\", \".\" or \":\"",
				 text_quote(text).text, RULE_NAME_MAX);
	return parse_text(key, owner, text, err);
}

static int parse_user(const struct key *key, void *owner, const char *text, struct error *err)
{
	return redis_check_user(text, err) ? -EINVAL : parse_text(key, owner, text, err);
}

static int parse_variable(const struct key *key, void *owner, const char *text, struct error *err)
{
	if (isdigit((unsigned char)*text) || text[strspn(text, NAME_LETTERS)] ||
	    strpbrk(text, "-."))
		return error_set(err, -EINVAL,
				 "takes the name of an environment variable, such as "
				 "REDIS_PASSWORD, with no \"$\"");
	return parse_text(key, owner, text, err);
}

static const struct value_type value_word = {.parse = parse_word, .format = format_text};
static const struct value_type value_user = {.parse = parse_user, .format = format_text};
static const struct value_type value_variable = {.parse = parse_variable, .format = format_text};
static const struct value_type value_file = {
	.parse = parse_text, .format = format_text, .is_path = true};

static int parse_url(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct redis_url url;

	if (redis_url_parse(text, &url, err))
		return -EINVAL;
	return strings_add_new(field_of(key, owner), text, REDIS_MAX_SERVERS, err);
}

static int parse_sentinel(const struct key *key, void *owner, const char *text, struct error *err)
{
	struct redis_address address;

	if (redis_sentinel_parse(text, &address, err))
		return -EINVAL;
	return strings_add_new(field_of(key, owner), text, REDIS_MAX_SERVERS, err);
}

static json_t *format_servers(const struct key *key, const void *owner)
{
	const string_list *servers = field_of(key, owner);

	return servers->count == 1 ? json_string(servers->items[0])
				   : value_paths.format(key, owner);
}

static const struct value_type value_urls = {
	.parse = parse_url, .format = format_servers, .clear = value_clear_strings};
static const struct value_type value_sentinels = {
	.parse = parse_sentinel, .format = format_servers, .clear = value_clear_strings};

/* Of checked settings: the URL at `index`, or that sentinel as one. */
static struct redis_url server_at(const struct redis_settings *settings, size_t index)
{
	struct redis_url url = {0};
	struct error unused;

	if (index < settings->urls.count)
		redis_url_parse(settings->urls.items[index], &url, &unused);
	else if (index < settings->sentinels.count)
		redis_sentinel_parse(settings->sentinels.items[index], &url.address, &unused);
	return url;
}

bool redis_settings_use_tls(const struct redis_settings *settings)
{
	return server_at(settings, 0).address.transport == REDIS_OVER_TLS;
}

static void derive_nothing(void *owner)
{
	(void)owner;
}

static void derive_user(void *owner)
{
	struct redis_settings *settings = owner;
	struct redis_url url = server_at(settings, 0);

	settings->login.user = url.user[0] ? memory_format("%s", url.user) : NULL;
}

static void derive_database(void *owner)
{
	((struct redis_settings *)owner)->database = server_at(owner, 0).database;
}

static const char *without_tls(const void *owner)
{
	return redis_settings_use_tls(owner) ? NULL : "without TLS, which rediss:// turns on";
}

static const char *without_checks(const void *owner)
{
	return ((const struct redis_settings *)owner)->verify ? without_tls(owner)
							      : "with verify: false";
}

static const char *without_sentinels(const void *owner)
{
	return ((const struct redis_settings *)owner)->sentinels.count ? NULL : "without sentinels";
}

#define OPTIONAL(key, kind, member, without, text)                                                 \
	{                                                                                          \
		.name = (key), .type = &(kind), .offset = FIELD(member), .default_text = "none",   \
		.derive = derive_nothing, .pointless = (without), .help = (text),                  \
	}

static const struct key keys[] = {
	{
		.name = "url",
		.type = &value_urls,
		.offset = FIELD(urls),
		.help = "redis://HOST, rediss://HOST or unix:///PATH; a list for a Cluster",
	},
	{
		.name = "sentinels",
		.type = &value_sentinels,
		.offset = FIELD(sentinels),
		.help = "the Sentinels that know the master, in place of url",
	},
	OPTIONAL("master", value_word, master, without_sentinels,
		 "the master's name among the Sentinels"),
	{
		.name = "user",
		.type = &value_user,
		.offset = FIELD(login.user),
		.derive = derive_user,
		.help = "an ACL user",
	},
	OPTIONAL("password-file", value_file, login.password_file, NULL,
		 "a file that holds the password"),
	OPTIONAL("password-env", value_variable, login.password_env, NULL,
		 "a variable of the controller that holds it"),
	{
		.name = "database",
		.type = &value_count,
		.offset = FIELD(database),
		.most = REDIS_MAX_DATABASE,
		.derive = derive_database,
		.help = "the database's number",
	},
	{
		.name = "prefix",
		.type = &value_word,
		.offset = FIELD(prefix),
		.default_text = "weir",
		.help = "the fleet's name, which starts every key",
	},
	{
		.name = "expected-hosts",
		.type = &value_count,
		.offset = FIELD(expected_hosts),
		.least = 1,
		.most = REDIS_MAX_HOSTS,
		.default_text = "1",
		.help = "what divides a limit for a host with no share in an outage",
	},
	{
		.name = "weight",
		.type = &value_count,
		.offset = FIELD(weight),
		.least = 1,
		.most = REDIS_MAX_WEIGHT,
		.default_text = "1",
		.help = "this host's part under contention",
	},
	OPTIONAL("host-name", value_word, host_name, NULL,
		 "this host's name in the fleet, if not the machine's"),
	{
		.name = "verify",
		.type = &value_boolean,
		.offset = FIELD(verify),
		.default_text = "true",
		.pointless = without_tls,
		.help = "false accepts any TLS server",
	},
	OPTIONAL("ca-file", value_file, ca_file, without_checks,
		 "the authorities to trust, if not the system's"),
	OPTIONAL("cert-file", value_file, cert_file, without_tls,
		 "a client certificate and its chain, in PEM"),
	OPTIONAL("key-file", value_file, key_file, without_tls,
		 "its key, if that is not in cert-file"),
	OPTIONAL("sentinel-user", value_user, sentinel_login.user, without_sentinels,
		 "as user, for the Sentinels"),
	OPTIONAL("sentinel-password-file", value_file, sentinel_login.password_file,
		 without_sentinels, "as password-file, for the Sentinels"),
	OPTIONAL("sentinel-password-env", value_variable, sentinel_login.password_env,
		 without_sentinels, "as password-env, for the Sentinels"),
};

const struct key_table redis_keys = {keys, ARRAY_SIZE(keys), FIELD(given), "under redis"};

static const char *login_flaw(const struct redis_login *login)
{
	if (login->password_file && login->password_env)
		return "a password comes from a file or from the environment; remove one of them";
	return NULL;
}

static const char *servers_flaw(const struct redis_settings *settings)
{
	size_t count = settings->urls.count + settings->sentinels.count;
	const char *user = settings->login.user ? settings->login.user : "";

	if (!count)
		return "needs a url, or sentinels and master";
	if (settings->urls.count && settings->sentinels.count)
		return "sentinels tell where the master is; remove url";
	if (settings->sentinels.count && !settings->master)
		return "sentinels need master, the name under which they know it";
	for (size_t i = 0; i < count; i++) {
		struct redis_url url = server_at(settings, i);

		if (url.address.transport != server_at(settings, 0).address.transport)
			return "all servers must have the same scheme";
		if (url.user[0] && strcmp(url.user, user) != 0)
			return "two different users are named; give one";
		if (url.has_database && url.database != settings->database)
			return "two different databases are named; give one";
	}
	return NULL;
}

static const char *settings_flaw(const struct redis_settings *settings)
{
	const char *flaw = servers_flaw(settings);

	if (!flaw && settings->key_file && !settings->cert_file)
		return "key-file needs cert-file";
	flaw = flaw ? flaw : login_flaw(&settings->login);
	return flaw ? flaw : login_flaw(&settings->sentinel_login);
}

/* Before anything else, since a password's commas and colons can make further keys of it. */
static int refuse_passwords(const struct node *mapping, struct fault *fault)
{
	for (size_t i = 0; i < mapping->children.count; i += 2) {
		const struct node *name = mapping->children.items[i];

		if (text_names_secret(name->text) && !keys_find(&redis_keys, name->text))
			return fault_set(fault, name->line, REDIS_NO_PASSWORDS);
	}
	return 0;
}

static int read_settings(struct redis_settings *settings, const struct node *value,
			 struct fault *fault)
{
	CLEANUP(document_free) struct document document = {0};
	struct key_lines lines;
	const char *flaw;

	if (value->kind != NODE_MAPPING) {
		struct node *mapping = document_add(&document, NODE_MAPPING, "");

		mapping->line = value->line;
		document_add_pair(&document, mapping, "url", value);
		value = mapping;
	}
	if (refuse_passwords(value, fault) ||
	    keys_read(&redis_keys, settings, value, &lines, fault) ||
	    keys_settle(&redis_keys, settings, &lines, fault))
		return -EINVAL;
	flaw = settings_flaw(settings);
	return flaw ? fault_set(fault, value->line, "%s", flaw) : 0;
}

static int parse_redis(void *owner, const struct node *value, struct fault *fault)
{
	struct policy *policy = owner;

	policy->redis = memory_zeroed(1, sizeof(*policy->redis));
	if (read_settings(policy->redis, value, fault))
		return error_wrap(&fault->error, -EINVAL, "redis");
	return 0;
}

static json_t *format_redis(const struct key *key, const void *owner)
{
	const struct policy *policy = owner;

	(void)key;
	return policy->redis ? keys_to_json(&redis_keys, policy->redis, KEYS_GIVEN) : NULL;
}

static void clear_redis(const struct key *key, void *owner)
{
	(void)key;
	redis_settings_free(TAKE(((struct policy *)owner)->redis));
}

const struct value_type value_redis = {
	.parse_node = parse_redis, .format = format_redis, .clear = clear_redis};

bool redis_settings_equal(const struct redis_settings *a, const struct redis_settings *b)
{
	json_auto_t *first = a ? keys_to_json(&redis_keys, a, KEYS_GIVEN | KEYS_DEFAULTED) : NULL;
	json_auto_t *second = b ? keys_to_json(&redis_keys, b, KEYS_GIVEN | KEYS_DEFAULTED) : NULL;

	return a == b || json_equal(first, second);
}

struct redis_settings *redis_settings_copy(const struct redis_settings *settings)
{
	struct redis_settings *copy;

	if (!settings)
		return NULL;
	copy = memory_copy(settings, 1, sizeof(*settings));
	copy->urls = strings_copy(&settings->urls);
	copy->sentinels = strings_copy(&settings->sentinels);
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		char **text = field_of(key, copy);

		if (key->type->format == format_text && *text)
			*text = memory_format("%s", *text);
	}
	return copy;
}

void redis_settings_free(struct redis_settings *settings)
{
	if (!settings)
		return;
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
		if (key->type->format == format_text)
			free(*(char **)field_of(key, settings));
	keys_clear(&redis_keys, settings);
	free(settings);
}
