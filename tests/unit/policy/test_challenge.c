#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "policy/challenge.h"
#include "unit/support/check.h"
#include "weir/siphash.h"

#define C "rate: 1/s, action: challenge, "

static uint64_t openssl_siphash(const __u64 key[2], const __u64 *words, size_t size)
{
	size_t hash_size = sizeof(uint64_t);
	const OSSL_PARAM options[] = {OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &hash_size),
				      OSSL_PARAM_END};
	uint64_t hash;

	assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, options, key, 2 * sizeof(*key),
				  (const unsigned char *)words, size, (unsigned char *)&hash,
				  sizeof(hash), NULL));
	return le64toh(hash);
}

static void siphash_agrees_with_openssl(void **state)
{
	uint64_t seed = 14;

	for (size_t round = 0; round < 200; round++) {
		size_t count = round % 6;
		__u64 words[8], stored[8];
		struct siphash hash;

		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			stored[i] = htole64(words[i] = random_below(&seed, UINT64_MAX));
		hash = siphash_start(words);
		for (size_t i = 0; i < count; i++)
			siphash_add(&hash, words[2 + i]);
		assert_int_equal(siphash_finish(&hash, words[2 + count]),
				 openssl_siphash(stored, stored + 2, count * sizeof(*words) + 7));
	}
}

static void challenges_and_handshakes_read_back(void **state)
{
	static const char *const cases[] = {
		C "syn: true",
		C "tcp-flags: syn, per: total",
		C "proto: udp, algorithm: fixed-window",
		C "port: udp/53",
		"rate: 0, action: challenge, proto: udp",
		"rate: 1/s, handshake: true, exempt: known, action: reject",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i]);

		assert_reads_back(&policy);
	}
}

static void rule_that_cannot_be_challenged_says_why(void **state)
{
	static const struct refusal cases[] = {
		{C "port: 53", "only TCP SYNs and DNS over UDP"},
		{C "proto: icmp", "only TCP SYNs and DNS over UDP"},
		{C "proto: [tcp, udp]", "give each a rule"},
		{C "proto: tcp", "add syn: true"},
		{C "tcp-flags: [syn, ack]", "add syn: true"},
		{C "syn: true, direction: out", "only inbound"},
		{C "handshake: true", "nothing left to prove"},
		{C "proto: udp, fragment: true", "fragments cannot be challenged"},
		{C "syn: true, algorithm: sliding-log", "needs a token-bucket"},
		{C "syn: true, ban-after: 1/s, ban-for: 1m", "may be forged"},
		{"rate: 0, action: challenge, syn: true", "second allowance"},
		{"rate: 1/s, handshake: true, syn: true", "an ACK completes a handshake"},
		{"rate: 1/s, handshake: true, proto: udp", "udp is not tcp"},
		{"rate: 1/s, handshake: true, direction: out", "clients' connections"},
		{"rate: 1/s, handshake: true, exempt: established", "would limit nothing"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

static void challenge_rate_counts_answers_a_second(void **state)
{
	AUTO_POLICY usual = policy_of("rules: []");
	AUTO_POLICY slow = policy_of("challenge-rate: 600/min");

	assert_int_equal(challenge_rate_of(&usual), 500000);
	assert_int_equal(challenge_rate_of(&slow), 10);
	assert_reads_back(&slow);
	assert_policy_refused("challenge-rate: 1Mbit/s", "it counts answers");
	assert_policy_refused("challenge-rate: 1/min", "from 1/s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(siphash_agrees_with_openssl),
		cmocka_unit_test(challenges_and_handshakes_read_back),
		cmocka_unit_test(rule_that_cannot_be_challenged_says_why),
		cmocka_unit_test(challenge_rate_counts_answers_a_second),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
