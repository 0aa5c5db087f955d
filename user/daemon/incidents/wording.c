#include "daemon/incidents/wording.h"

#include <inttypes.h>
#include <string.h>

#include "base/bytes.h"
#include "base/json.h"

#define NAMED_SIGNATURES 3

char *incident_target(const json_t *incident)
{
	const json_t *target = json_object_get(incident, "target");
	const char *address = text_at(target, "address"), *proto = text_at(target, "proto");
	bytes text = {0};

	if (!*address)
		address = number_at(incident, "samples") ? "many addresses" : "an unknown address";
	bytes_format(&text, "%s%s%s", address, *proto ? " " : "", proto);
	if (json_is_integer(json_object_get(target, "port")))
		bytes_format(&text, "/%" PRIu64, number_at(target, "port"));
	return text.items;
}

static void add_signatures(bytes *text, const json_t *signatures)
{
	size_t count = json_array_size(signatures);

	for (size_t i = 0; i < count && i < NAMED_SIGNATURES; i++)
		bytes_format(text, "; signature: %s",
			     text_at(json_array_get(signatures, i), "words"));
	if (count > NAMED_SIGNATURES)
		bytes_format(text, "; and %zu more", count - NAMED_SIGNATURES);
}

char *incident_sentence(const json_t *incident)
{
	const json_t *peak = json_object_get(incident, "peak");
	const json_t *signatures = json_object_get(incident, "signatures");
	bool has_ended = json_is_number(json_object_get(incident, "end"));
	AUTO_FREE char *target = incident_target(incident);
	bytes text = {0};

	bytes_format(&text, "incident %" PRIu64 " ", number_at(incident, "id"));
	if (has_ended)
		bytes_format(&text, "%s after %.0f s",
			     json_is_true(json_object_get(incident, "interrupted"))
				     ? "was cut short by a restart"
				     : "ended",
			     real_at(incident, "seconds"));
	else
		bytes_format(&text, "began");
	bytes_format(&text, ": %s%.0f packets/s (%.1f Mbit/s) to %s, over the limit of rule %s",
		     has_ended ? "up to " : "", real_at(peak, "pps"), real_at(peak, "bps") / 1e6,
		     target, text_at(incident, "rule"));
	if (!number_at(incident, "dropped"))
		bytes_format(&text, "; nothing dropped");
	else if (has_ended)
		bytes_format(&text, "; %" PRIu64 " packets dropped",
			     number_at(incident, "dropped"));
	if (has_ended && json_array_size(signatures))
		bytes_format(&text, "; %" PRIu64 " fit no signature",
			     number_at(incident, "no_signature"));
	add_signatures(&text, signatures);
	return text.items;
}

json_t *incident_post(json_t *incident)
{
	const char *instance = text_at(incident, "instance");
	bool is_default = !strcmp(instance, "default");
	json_t *text = json_sprintf("weir%s%s on %s: %s", is_default ? "" : "@",
				    is_default ? "" : instance, text_at(incident, "host"),
				    text_at(incident, "text"));

	return json_pack("{so ss sO}", "text", text, "event",
			 json_is_null(json_object_get(incident, "end")) ? "start" : "end",
			 "incident", incident);
}
