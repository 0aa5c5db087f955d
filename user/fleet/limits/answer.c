#include "fleet/limits/answer.h"

#include <errno.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define MAX_REPLY_BYTES (1u << 20)
#define MAX_TEXT_BYTES	1024
#define MAX_EXACT	(1ull << 53)
#define MAX_HOSTS	1000000
#define MAX_DEBT_PAIRS	16

/* A whole number in a JSON object, and the member of the same name that it goes to. */
struct field {
	const char *kind;
	const char *name;
	size_t offset;
	uint64_t most;
};

#define FIELD(kind, name, most)                                                                    \
	{                                                                                          \
		kind, #name, offsetof(struct rule_answer, name), most                              \
	}

static const struct field rule_fields[] = {
	FIELD("total", epoch, MAX_EXACT),
	FIELD("total", share, SHARE_WHOLE),
	FIELD("total", credit, SHARE_WHOLE),
	FIELD("portion", epoch, MAX_EXACT),
	FIELD("portion", allowance, RATE_MAX_BYTES),
	FIELD("quota", epoch, MAX_EXACT),
	FIELD("quota", window, MAX_EXACT),
	FIELD("quota", shift_ms, MAX_EXACT),
	FIELD("quota", left_us, 2 * RATE_MAX_PERIOD_NS / 1000),
	FIELD("quota", allowance, RATE_MAX_BYTES),
	FIELD("quota", next_allowance, RATE_MAX_BYTES),
	FIELD("quota", drawn, RATE_MAX_BYTES),
};

static int refuse(const char *what, struct error *err)
{
	return error_set(err, -EBADMSG, "the reply from Redis is junk: bad \"%s\"", what);
}

static bool is_within(const json_t *number, uint64_t least, uint64_t most)
{
	return json_is_number(number) && json_number_value(number) >= (double)least &&
	       json_number_value(number) <= (double)most;
}

static int read_number(const json_t *object, const char *name, uint64_t least, uint64_t most,
		       uint64_t *value, struct error *err)
{
	const json_t *number = json_object_get(object, name);

	if (!is_within(number, least, most) ||
	    json_number_value(number) != floor(json_number_value(number)))
		return refuse(name, err);
	*value = (uint64_t)json_number_value(number);
	return 0;
}

static int read_text(const json_t *object, const char *name, const char **text, struct error *err)
{
	*text = json_string_value(json_object_get(object, name));
	return *text && strlen(*text) <= MAX_TEXT_BYTES ? 0 : refuse(name, err);
}

/* A period has too many digits for a number of Lua's, so it travels as text. */
static int read_limit(const json_t *object, struct rule_limit *terms, struct error *err)
{
	const char *period;
	char *end;
	int code;

	if ((code = read_number(object, "count", 0, RATE_MAX_BYTES, &terms->rate.count, err)) ||
	    (code = read_number(object, "burst", 0, RATE_MAX_BYTES, &terms->burst, err)) ||
	    (code = read_text(object, "period_ns", &period, err)))
		return code;
	terms->rate.period_ns = strtoull(period, &end, 10);
	terms->rate.stretch = 1;
	if (*end || terms->rate.period_ns < RATE_MIN_PERIOD_NS ||
	    terms->rate.period_ns > RATE_MAX_PERIOD_NS)
		return refuse("period_ns", err);
	return 0;
}

static bool is_debt(const json_t *debt)
{
	size_t size = json_array_size(debt);

	for (size_t i = 0; i < size; i++)
		if (!is_within(json_array_get(debt, i), 0, MAX_EXACT))
			return false;
	return size ? size % 2 == 0 && size / 2 <= MAX_DEBT_PAIRS : is_within(debt, 0, INT64_MAX);
}

static int read_debts(const json_t *debts, struct error *err)
{
	if (debts && !json_is_array(debts))
		return refuse("debts", err);
	for (size_t i = 0; i < json_array_size(debts); i++)
		if (!is_debt(json_array_get(debts, i)))
			return refuse("debts", err);
	return 0;
}

static int read_rule(const json_t *object, struct rule_answer *rule, struct error *err)
{
	const json_t *dissent = json_object_get(object, "dissent");
	int code;

	if ((code = read_text(object, "kind", &rule->kind, err)) ||
	    (code = read_limit(json_object_get(object, "terms"), &rule->terms, err)))
		return code;
	if (dissent && ((code = read_text(dissent, "host", &rule->dissenter, err)) ||
			(code = read_text(dissent, "text", &rule->dissent, err))))
		return code;
	for (const struct field *field = rule_fields; field < rule_fields + ARRAY_SIZE(rule_fields);
	     field++)
		if (!strcmp(field->kind, rule->kind) &&
		    (code = read_number(object, field->name, 0, field->most,
					(uint64_t *)((char *)rule + field->offset), err)))
			return code;
	if (rule->credit > rule->share)
		return refuse("credit", err);
	if (rule->allowance > rule->terms.rate.count ||
	    rule->next_allowance > rule->terms.rate.count)
		return refuse("allowance", err);
	rule->is_short = json_is_true(json_object_get(object, "short"));
	rule->debts = json_object_get(object, "debts");
	return read_debts(rule->debts, err);
}

static json_t *load(const redisReply *reply)
{
	if (reply->type != REDIS_REPLY_STRING || reply->len > MAX_REPLY_BYTES)
		return NULL;
	return json_loadb(reply->str, reply->len, JSON_DECODE_INT_AS_REAL, NULL);
}

static int read_members(const redisReply *reply, json_t *members, struct error *err)
{
	json_auto_t *listed = load(reply);
	int code = json_is_array(listed) ? 0 : refuse("members", err);

	for (size_t i = 0; i < json_array_size(listed) && !code; i++) {
		const json_t *member = json_array_get(listed, i);
		const char *name;
		uint64_t weight = 0;

		if (!(code = read_text(member, "name", &name, err)) &&
		    !(code = read_number(member, "weight", 1, UINT32_MAX, &weight, err)))
			json_array_append_new(members, json_pack("{sssI}", "name", name, "weight",
								 (json_int_t)weight));
	}
	return code;
}

int answer_parse(const redisReply *reply, struct answer *answer, struct error *err)
{
	const json_t *document, *rules;
	int code;

	*answer = (struct answer){.members = json_array()};
	if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2)
		return error_set(err, -EBADMSG, "the reply from Redis is junk: not two strings");
	document = answer->document = load(reply->element[0]);
	if ((code = read_number(document, "hosts", 1, MAX_HOSTS, &answer->hosts, err)) ||
	    (code = read_number(document, "interval_ms", 10, 1000, &answer->interval_ms, err)) ||
	    (code = read_number(document, "lease_ms", 1000, 10000, &answer->lease_ms, err)) ||
	    (code = read_number(document, "origin", 0, MAX_EXACT, &answer->origin, err)) ||
	    (code = read_number(document, "time_ms", 0, MAX_EXACT, &answer->time_ms, err)) ||
	    (code = read_members(reply->element[1], answer->members, err)))
		return code;
	answer->has_namesake = json_is_true(json_object_get(document, "namesake"));
	rules = json_object_get(document, "rules");
	if (rules && (!json_is_array(rules) || json_array_size(rules) > POLICY_MAX_RULES))
		return refuse("rules", err);
	for (size_t i = 0; i < json_array_size(rules) && !code; i++)
		code = read_rule(json_array_get(rules, i), vector_add(&answer->rules), err);
	return code;
}

void answer_free(struct answer *answer)
{
	json_decref(answer->members);
	json_decref(answer->document);
	free(answer->rules.items);
	*answer = (struct answer){0};
}
