#include "datapath/maps/signatures.h"

#include <string.h>

#include "datapath/private.h"

static __u64 *bits_of_rule(const struct datapath *datapath, size_t position)
{
	return &datapath->maps.global
			->rule_signatures[datapath_rule_at(datapath, position)->counters];
}

size_t signatures_read(const struct datapath *datapath, size_t position,
		       struct signature signatures[SIGNATURES_A_RULE])
{
	const struct signature_table *table = &datapath->maps.global->signatures;
	uint64_t own = *bits_of_rule(datapath, position) & table->live;
	size_t count = 0;

	for (size_t i = 0; i < MAX_SIGNATURES && count < SIGNATURES_A_RULE; i++)
		if (own >> i & 1 &&
		    table->renewed_ns[i] + SIGNATURE_LIFE_NS > datapath_now_ns(datapath))
			signatures[count++] = table->list[i];
	return count;
}

static void set_bit(__u64 *word, size_t bit, bool value)
{
	*word = (*word & ~(1ull << bit)) | (uint64_t)value << bit;
}

/* The signature is not live meanwhile. */
static void write_signature(struct signature_table *table, size_t index,
			    const struct signature *signature)
{
	table->list[index] = *signature;
	for (size_t word = 0; word < OPTIONAL_WORDS; word++)
		set_bit(&table->needing[word], index, signature->mask.words[word]);
	for (size_t at = 0; at < FINGERPRINT_USED; at++)
		for (unsigned int byte = 0; byte < 256; byte++)
			set_bit(&table->satisfied[at][byte], index,
				(byte & signature->mask.bytes[at]) == signature->value.bytes[at]);
}

/* Those of the adaptive rules in force. */
static uint64_t bits_in_use(const struct datapath *datapath)
{
	uint64_t used = 0;

	for (size_t i = 0; i < datapath_rule_count(datapath); i++) {
		if (!(datapath_rule_at(datapath, i)->flags & RULE_ADAPTIVE))
			*bits_of_rule(datapath, i) = 0;
		used |= *bits_of_rule(datapath, i);
	}
	return used;
}

static bool is_same(const struct signature *a, const struct signature *b)
{
	return !memcmp(a->value.bytes, b->value.bytes, FINGERPRINT_BYTES) &&
	       !memcmp(a->mask.bytes, b->mask.bytes, FINGERPRINT_BYTES);
}

static size_t find(const struct signature_table *table, uint64_t among,
		   const struct signature *signature)
{
	size_t index = 0;

	while (index < MAX_SIGNATURES &&
	       !(among >> index & 1 && is_same(&table->list[index], signature)))
		index++;
	return index;
}

void signatures_set(struct datapath *datapath, size_t position, const struct signature *signatures,
		    size_t count)
{
	struct signature_table *table = &datapath->maps.global->signatures;
	uint64_t used = bits_in_use(datapath), own = 0;
	__u64 *bits = bits_of_rule(datapath, position);

	__atomic_and_fetch(&table->live, used, __ATOMIC_SEQ_CST);
	for (size_t i = 0; i < count; i++) {
		size_t index = find(table, *bits, &signatures[i]);

		if (index == MAX_SIGNATURES && !~used)
			continue;
		if (index == MAX_SIGNATURES)
			write_signature(table, index = (size_t)__builtin_ctzll(~used),
					&signatures[i]);
		used |= 1ull << index;
		own |= 1ull << index;
		table->renewed_ns[index] = table->last_renewed_ns = datapath_now_ns(datapath);
	}
	__atomic_or_fetch(&table->live, own, __ATOMIC_SEQ_CST);
	__atomic_and_fetch(&table->live, ~(*bits & ~own), __ATOMIC_SEQ_CST);
	*bits = own;
}

void signatures_set_sampling(struct datapath *datapath, unsigned int cpus)
{
	struct signature_table *table = &datapath->maps.global->signatures;

	/* Packets read this line, so it is written only when it changes. */
	if (table->quiet_gap_ns == cpus * QUIET_GAP_NS)
		return;
	table->quiet_gap_ns = cpus * QUIET_GAP_NS;
	table->flood_gap_ns = cpus * FLOOD_GAP_NS;
}

uint32_t signatures_rule_identity(const struct datapath *datapath, size_t position)
{
	return datapath_rule_at(datapath, position)->identity;
}
