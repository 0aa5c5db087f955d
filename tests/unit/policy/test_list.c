#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/lists/list_file.h"
#include "policy/lists/list_json.h"
#include "unit/support/check.h"

#define AUTO_LISTS	CLEANUP(lists_free) list_set
#define A		"198.51.100.7"
#define NET		"198.51.100.0/24"
#define RANGE		A "\n198.51.100.8/29\n198.51.100.16/30\n198.51.100.20"
#define RECORD		"{\"cidr\":\"" NET "\",\"sblid\":\"SBL1\"}\n"
#define METADATA(count) "{\"type\":\"metadata\",\"records\":" #count "}\n"
#define NET6		"2001:db8::/32"
#define EXIT_NODE	"ExitNode 0123456789ABCDEF0123456789ABCDEF01234567\n"
#define SPACE		2048 /* addresses of each family in the model */

static const char *const names[] = {"a", "b", "c", "pipe"};
static char folder[] = "/tmp/weir-list-XXXXXX";

static int enter_folder(void **state)
{
	return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_folder(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		unlink(names[i]);
	return rmdir(folder);
}

static FILE *create(const char *name)
{
	FILE *file;

	/* Some file systems flush a file that is cut to nothing and written again. */
	unlink(name);
	file = fopen(name, "w");
	assert_non_null(file);
	return file;
}

static void save(const char *name, const char *bytes, size_t size)
{
	AUTO_FCLOSE FILE *file = create(name);

	assert_int_equal(fwrite(bytes, 1, size, file), size);
}

static int load(const char *paths, list_set *lists, struct error *err)
{
	AUTO_FREE char *text = memory_format("deny-files: %s", paths);
	AUTO_POLICY policy = policy_of(text);

	return lists_load(&policy, lists, NULL, NULL, err);
}

static list_set list_of(const char *text)
{
	struct error err;
	list_set lists;

	save("a", text, strlen(text));
	assert_accepted(text, load("a", &lists, &err), &err);
	return lists;
}

static void assert_load_refused(const char *paths, const struct refusal *refusal)
{
	struct error err;
	list_set lists;

	assert_refused(refusal, load(paths, &lists, &err), &err);
	assert_int_equal(lists.count, 0);
}

static void files_as_downloaded_or_saved_equal_clean_ones(void **state)
{
	static const char *const cases[][2] = {
		{"# comment\n\n  " NET "  # note\n", NET},
		{"; comment\n" NET " ; SBL1\n", NET},
		{NET " ; was 192.0.2.1\n", NET},
		{RECORD METADATA(1), NET},
		{RECORD METADATA(1) RECORD RECORD METADATA(2), NET},
		{"{\"sblid\": \"SBL1\", \"cidr\": \"198.51.100.0\\/24\"}", NET},
		{"{\"cidr\":\"198.51.100.0\\/24\",\"more\":{}}\r\n", NET},
		{A "\t3\n", A},
		{A ",spam,2024-01-05 12:30:45\n", A},
		{A " - spam\n", A},
		{A " // spam\n", A},
		{A "\u00a0\n", A},
		{"\xef\xbb\xbfIP address,Reason\r\n" A ",spam\r\n,\r\n", A},
		{"sep=;\r\nAdresse IPv4;Raison \xe9\r\n" A ";spam", A},
		{"\"address\",\"why\"\n\"" A "\",\"a, b\"\n\"\",\"\"\n\"# note, too\"", A},
		{"Abuse report,\n,\naddress,count\n,per day\n" A ",3\n", A},
		{"address\r" A "\r" NET "\r", NET},
		{"198.51.100.9/24", NET},
		{"198.51.100.0 / 24", NET},
		{"::ffff:198.51.100.0/120", NET},
		{"2001:DB8:0::1/32", "2001:db8::/33\n2001:db8:8000::/33"},
		{A "-198.51.100.20", RANGE},
		{"\"" A " - 198.51.100.20\",spam", RANGE},
		{A " \u2013 ::ffff:198.51.100.20", RANGE},
		{A "\u2014198.51.100.20", RANGE},
		{A " to be reviewed", A},
		{"2001:db8::-2001:db8::ff", "2001:db8::/120"},
		{"0.0.0.0-255.255.255.255\n" A, "0.0.0.0/0"},
		{"network,prefix_length\n198.51.100.0,24\n2001:db8::,32\n192.0.2.1,32",
		 NET "\n" NET6 "\n192.0.2.1"},
		{"\"IP\";\"Why\";\"Subnet mask\"\n\"198.51.100.0\";\"a;b\";\"255.255.255.0\"", NET},
		{"network cidr\n198.51.100.0 /24", NET},
		{"address,hits\n198.51.100.0,24", "198.51.100.0"},
		{"198.51.100.0\t24\n" A "\t24", "198.51.100.0\n" A},
		{"198.51.100.0 # 24", "198.51.100.0"},
		{"ip.src,frames\n" A ",3", A},
		{"Blocked by example.com on 01.05.2024 12:30:45\n[hosts]\n" A, A},
		{"[hosts]\n" A, A},
		{A " # nomatch", A},
		{"224.0.0.0/3\nfc00::/7", "224.0.0.0/4\n240.0.0.0/4\nfc00::/7"},
		{"Start\tEnd\tNetmask\tAttacks\n198.51.100.0\t198.51.100.255\t24\t9\tA, "
		 "B\tZZ\ta@example.com",
		 NET},
		{"A: \"B\", Inc:" A "-198.51.100.20", RANGE},
		{"3 Corp:" A "-" A "\n192.0.2.1 alias:" A " - 198.51.100.20\n<x>:" A "-" A, RANGE},
		{"create a-4 hash:net family inet\nadd a-4 " NET " timeout 5 comment \"nomatch\"\n"
		 "create a-6 hash:net family inet6\nadd a-6 " NET6,
		 NET "\n" NET6},
		{"create a hash:ip netmask 24\nadd a 198.51.100.0\ncreate b hash:ip\nadd b "
		 "192.0.2.0",
		 NET "\n192.0.2.0"},
		{"create empty hash:ip", "#"},
		{"@type tordnsel 1.0\nDownloaded 2024-05-01 12:00:00\n" EXIT_NODE
		 "Published 2024-05-01 10:00:00\n"
		 "LastStatus 2024-05-01 11:00:00\nExitAddress " A
		 " 2024-05-01 11:30:00\n" EXIT_NODE,
		 A},
		{"{\n \"createDate\": \"2024-05-01-12-00-00\",\n \"prefixes\": [{\"ip_prefix\": "
		 "\"" NET "\", \"region\": \"a-1\"}],\n"
		 " \"ipv6_prefixes\": [{\"ipv6_prefix\": \"" NET6 "\"}]}",
		 NET "\n" NET6},
		{"{\"creationTime\":\"2024-05-01T12:00:00.1\",\"prefixes\":[{\"ipv4Prefix\":\"" NET
		 "\"},{\"ipv6Prefix\":\"" NET6 "\"}]}",
		 NET "\n" NET6},
		{"\xef\xbb\xbf{\"subnets\": {\"ipv4\": [\"" NET
		 "\"], \"ipv6\": []}, \"tags\": [\"a\"]}",
		 NET},
		{"{\"subnets\": {\"ipv4\": [], \"ipv6\": []}}", "#"},
		{"[\"" A "-198.51.100.20\"]", RANGE},
		{"; only\n# comments", METADATA(0)},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_LISTS saved = list_of(cases[i][0]);
		AUTO_LISTS clean = list_of(cases[i][1]);

		if (saved.items[0].digest != clean.items[0].digest)
			fail_msg("%s\n  differs from: %s", cases[i][0], cases[i][1]);
	}
}

static void bad_file_gives_line_and_cause(void **state)
{
	static const struct refusal cases[] = {
		{"198.51.100.3254.0.2.1\n" A, "/a:1: \"198.51.100.3254.0.2.1\" is not an IP"},
		{"#\n198.51.100.0/222001:db8::/32", "/a:2: \"198.51.100.0/222001:db8::/32\" needs"},
		{"l98.51.100.7\n" A, "/a:1: \"l98.51.100.7\" is not an IP"},
		{"fe80:1\n" A, "/a:1: \"fe80:1\" is not an IP"},
		{A "\r\n\r\n198.51.100", "/a:3: \"198.51.100\" is not an IP"},
		{"198.51.100.0/ ; SBL1", "needs a prefix length"},
		{"198.051.100.7", "leading zero"},
		{"\n<!DOCTYPE html>\n" A, "/a:2: this is an HTML"},
		{"", "/a:1: the file is empty"},
		{"\xef\xbb\xbf\r\n", "/a:1: the file is empty"},
		{"# list\nNot Found\n",
		 "/a:2: \"Not Found\" is not an IP address, prefix or range, and no"},
		{"one\ntwo\nthree\nfour\n" A, "/a:4: \"four\""},
		{A "\n\033[2Jx", "/a:2: \"\\x1b[2Jx\""},
		{"spam," A "\n" A, "must be the first column"},
		{"198.51.100.0 255.255.255.0", "has a second address"},
		{"\"" A "\",\"198.51.100.20\"", "has a second address"},
		{A ";2001:db8::1", "has a second address"},
		{A ", ,198.51.100.20", "has a second address"},
		{A " to 198.51.100.20", "has a second address"},
		{"198.51.100.0 Netmask 255.255.255.0", "has a second address"},
		{"198.51.100.0,/24", "prefix length in a column of its own"},
		{"2024-05-01,1200," A, "must be the first column"},
		{A "-198.51.100.6", "runs backwards"},
		{A " - 2001:db8::1", "mixes IPv4 and IPv6"},
		{NET "-198.51.101.0", "not a prefix"},
		{A " - 20", "the end of the range"},
		{A " -", "the end of the range"},
		{RECORD METADATA(2), "/a:2: the metadata counts 2 records, but there are 1"},
		{RECORD "{\"cidr\":\"" NET "\",\"sbl", "may have been cut short"},
		{"{\"cidr\":\"" NET "\"}" RECORD, "not one whole JSON object"},
		{"{\"error\":\"slow down\"}", "has no \"cidr\""},
		{"198.51.100.0,24\n192.0.2.1,32", "/a:1: in every row, column 2 fits"},
		{"Netz;Land;Anzahl\n198.51.100.0;ZZ;256", "/a:2: in every row, column 3 fits"},
		{"2001:db8:: 32", "column 2 fits"},
		{"198.51.100.0,office,255.255.255.0", "column 3 fits"},
		{"network,prefix_length\n" A ",24", "/a:2: the header names column 2"},
		{"network,prefix_length\n198.51.100.0,#DIV/0!", "the header names column 2"},
		{"network,why,cidr\n198.51.100.0", "the header names column 3"},
		{"# saved\n{\n\"a\": [\"" A "\"]}", "must be the whole file"},
		{"network,prefix_length\n198.51.100.0,33", "the header names column 2"},
		{"tcp|in|d=22|s=" A "\n" A, "/a:1: \"tcp|in|d=22|s=" A "\" does not start"},
		{"[2001:db8::1]:80\n" A, "/a:1: "},
		{"!" NET "\n" A, "/a:1: "},
		{"deny from 198.51.100.*\n" A, "does not start with its address"},
		{"bad-host.example.com\n" A, "/a:1: \"bad-host.example.com\" is not"},
		{"*.example,spam\n" A, "looks up no names"},
		{"AS64496\n" A, "looks up no names"},
		{NET " nomatch", "is an exception"},
		{NET " except " A, "has a second address"},
		{"add a " NET " timeout 5 nomatch comment \"b\"", "is an exception"},
		{"add a " NET " comment \"b\" nomatch", "is an exception"},
		{"create a hash:ip,port\nadd a " A ",tcp:22", "/a:1: the ipset \"a\" is of type"},
		{"add a " A ",tcp:22", "is not an IP"},
		{"create a hash:ip\nadd a gateway\nadd a " A, "/a:2: \"gateway\" is not"},
		{"create a hash:ip netmask 24\ncreate b hash:ip\nadd a " A, "/a:3: an ipset"},
		{"create a hash:ip bitmask 255.0.255.0", "not a prefix length"},
		{A "\n198.51.100.0/1", "/a:2: \"198.51.100.0/1\" has host bits set"},
		{"2001:db8::/3", "if you mean 2000::/3"},
		{"{\"cidr\":\"198.51.100.0/2\"}", "has host bits set"},
		{"198.51.100.0\t198.51.100.255\t2", "has a second address"},
		{"198.51.100.0\t198.51.100.254\t24", "has a second address"},
		{"name:" A "-198.51.100", "the end of the range"},
		{"192.0.2.1 alias:" A "-" A, "ends with another"},
		{EXIT_NODE "ExitAddress 198.51.100", "/a:2: \"198.51.100\" is not"},
		{EXIT_NODE, "no ExitAddress row"},
		{"{\"prefixes\": [\n\"" NET "\",\n\"198.5", "may have been cut short"},
		{"{\"a\": [\"" NET "\", \"example.com\"]}", "/a: at .a[1]: \"example.com\" is not"},
		{"[{\"ip\": \"" A "\"}, {\"ip\": \"198.51\"}]", "at [1]: this item has no address"},
		{"[{\"first\": \"" A "\", \"last\": \"" A "\"}]", "both \"first\" and \"last\""},
		{"[{\"net\": \"198.51.100.0\", \"prefixLength\": 24}]", "in the member"},
		{"{\n\"error\": \"slow down\", \"you\": \"" A "\"}", "outside any array"},
		{"{\n\"" A "\": []}", "is a member's name"},
		{"{\"errors\": [\"slow down\"], \"result\": []}", "has no addresses"},
		{"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]",
		 "limit of 32 levels"},
		{"\x1f\x8b\x08", "compressed with gzip"},
		{"\xff\xfe\x31", "UTF-16"},
		{"PK\x03\x04", "save it as CSV"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		save("a", cases[i].input, strlen(cases[i].input));
		assert_load_refused("a", &cases[i]);
	}
	save("a", A "\n# \0\n", sizeof(A "\n# \0\n") - 1);
	assert_load_refused("a", &(struct refusal){"NUL", "/a:2: there is a NUL byte"});
}

static void skipped_header_rows_are_named(void **state)
{
	AUTO_LISTS lists = list_of("# comment\ngateway\n" A);

	assert_int_equal(lists.items[0].headers.count, 1);
	assert_non_null(strstr(lists.items[0].headers.items[0], "/a:2: \"gateway\""));
}

static void json_document_may_be_one_long_line_up_to_its_limit(void **state)
{
	AUTO_FREE char *longest =
		memory_format("{\"a\":%*s", LIST_JSON_MAX_BYTES - 5, "[\"" A "\"]}");
	AUTO_FREE char *too_long = memory_format("%s ", longest);
	AUTO_LISTS lists = list_of(longest);

	assert_int_equal(lists.items[0].entries, 1);
	save("a", too_long, strlen(too_long));
	assert_load_refused("a", &(struct refusal){"long", "at most 16 MiB"});
}

static void only_regular_files_are_read(void **state)
{
	static const struct refusal cases[] = {
		{"pipe", "/pipe: is a pipe"},
		{"/dev/zero", "/dev/zero: is a device"},
		{"/", "/: is a folder"},
		{"missing", "/missing: No such file"},
	};

	assert_int_equal(mkfifo("pipe", 0600), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_load_refused(cases[i].input, &cases[i]);
}

static void note_progress(void *context, uint64_t entries, double fraction)
{
	double *last = context;

	assert_true(fraction >= *last && fraction <= 1 && fraction - *last < 0.2);
	*last = fraction;
}

static void limits_hold_and_the_old_list_stays(void **state)
{
	AUTO_FREE char *longest = memory_format("%-*s", LIST_MAX_LINE, A);
	AUTO_FREE char *too_long = memory_format("%s ", longest);
	AUTO_LISTS lists = list_of(longest);
	AUTO_FCLOSE FILE *file = NULL;
	struct list *list = &lists.items[0];
	struct prefix listed = prefix_of("0.0.0.1");
	double fraction = 0;
	struct error err;

	save("a", too_long, strlen(too_long));
	assert_load_refused("a", &(struct refusal){"long", "limit of 4096 bytes"});
	file = create("a");
	for (int i = 0; i < LIST_MAX_ENTRIES; i++)
		fputs("0.0.0.1\n", file);
	fflush(file);
	assert_accepted("most", list_load(list, note_progress, &fraction, &err), &err);
	assert_true(fraction == 1);
	fputs("::1\n", file);
	fflush(file);
	assert_refused(&(struct refusal){"more", "/a:4000001: there are more entries"},
		       list_load(list, NULL, NULL, &err), &err);
	assert_int_equal(list->entries, LIST_MAX_ENTRIES);
	assert_true(list_covers(list, &listed, NULL));
}

static void policy_has_one_list_for_each_set_of_paths(void **state)
{
	AUTO_POLICY same = policy_of("{allow-files: [a, b], deny-files: [a, b]}");
	AUTO_POLICY other = policy_of("{allow-files: a, deny-files: [a, b]}");
	AUTO_LISTS one = lists_of_policy(&same);
	AUTO_LISTS two = lists_of_policy(&other);
	AUTO_LISTS loaded = list_of(A);
	AUTO_LISTS changed = list_of(NET);
	AUTO_LISTS copy = lists_copy(&loaded);

	assert_int_equal(one.count, 1);
	assert_null(lists_find(&one, &other.allow_files));
	assert_ptr_equal(lists_find(&two, &other.deny_files), &two.items[1]);
	assert_int_not_equal(loaded.items[0].digest, changed.items[0].digest);
	assert_int_equal(copy.items[0].digest, loaded.items[0].digest);
	assert_false(copy.items[0].loaded);
}

/* The model's addresses are the first and the last of a family, where arithmetic overflows. */
static struct prefix model_prefix(enum family family, unsigned int index, unsigned int host_bits)
{
	unsigned char bytes[16];
	unsigned int size = family_bits(family) / 8,
		     low = index < SPACE / 2 ? index : index - SPACE;

	memset(bytes, index < SPACE / 2 ? 0 : 0xff, sizeof(bytes));
	bytes[size - 2] = (unsigned char)(low >> 8);
	bytes[size - 1] = (unsigned char)low;
	return prefix_from_bytes(family, bytes, size * 8 - host_bits);
}

/* Sets the bit `tag` in the model for each address that it lists. */
static void save_random(unsigned int tag, uint8_t model[FAMILY_COUNT][SPACE], uint64_t *seed)
{
	AUTO_FCLOSE FILE *file = create(names[tag]);

	fputs("#\n", file);
	for (uint64_t left = random_below(seed, 1 << random_below(seed, 11)); left; left--) {
		enum family family = random_below(seed, FAMILY_COUNT);
		unsigned int bits = random_below(seed, 5), first = random_below(seed, SPACE);
		unsigned int last = first | ((1 << bits) - 1);
		bool is_range = random_below(seed, 2);
		struct prefix start = model_prefix(family, first, is_range ? 0 : bits);
		struct prefix end = model_prefix(family, last, 0);

		fprintf(file, is_range ? "%s-%s\n" : "%s\n", prefix_format(&start).text,
			prefix_format(&end).text);
		for (unsigned int i = is_range ? first : first >> bits << bits; i <= last; i++)
			model[family][i] |= 1 << tag;
	}
}

static void assert_matches_model(const struct list *list, enum family family, const uint8_t *model)
{
	const step_list *steps = &list->steps[family];

	for (size_t i = 1; i < steps->count; i++) {
		assert_true(address_compare(&steps->items[i - 1].start, &steps->items[i].start) <
			    0);
		assert_int_not_equal(steps->items[i - 1].value, steps->items[i].value);
	}
	for (unsigned int bits = 0; bits < 7; bits += 3) {
		for (unsigned int first = 0; first < SPACE; first += 1 << bits) {
			struct prefix prefix = model_prefix(family, first, bits);
			const char *path = NULL;

			assert_int_equal(list_covers(list, &prefix, &path),
					 !memchr(model + first, 0, 1 << bits));
			if (path)
				assert_true(model[first] >> (path[strlen(path) - 1] - 'a') & 1);
		}
	}
}

static void random_lists_match_a_plain_model(void **state)
{
	uint64_t seed = 4;

	for (int round = 0; round < 200; round++) {
		uint8_t model[FAMILY_COUNT][SPACE] = {{0}};
		AUTO_LISTS lists = {0};
		struct error err;

		for (unsigned int tag = 0; tag < 3; tag++)
			save_random(tag, model, &seed);
		assert_accepted("random", load("[a, b, c]", &lists, &err), &err);
		for (enum family family = 0; family < FAMILY_COUNT; family++)
			assert_matches_model(&lists.items[0], family, model[family]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_as_downloaded_or_saved_equal_clean_ones),
		cmocka_unit_test(bad_file_gives_line_and_cause),
		cmocka_unit_test(skipped_header_rows_are_named),
		cmocka_unit_test(json_document_may_be_one_long_line_up_to_its_limit),
		cmocka_unit_test(only_regular_files_are_read),
		cmocka_unit_test(limits_hold_and_the_old_list_stays),
		cmocka_unit_test(policy_has_one_list_for_each_set_of_paths),
		cmocka_unit_test(random_lists_match_a_plain_model),
	};

	return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
