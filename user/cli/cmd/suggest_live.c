/* weir suggest --live: listens to an interface, and touches none of its traffic. */
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <netinet/in.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "capture/capture.h"
#include "cli/cmd/suggest.h"
#include "datapath/attach/netlink.h"
#include "policy/text.h"
#include "policy/values/units.h"

#define DEFAULT_DURATION "10m"

/* Packets reach the reader late, so the last ones are waited for. */
#define LINGER_NS	    (NS_PER_MS * 4 * CAPTURE_DELAY_MS)
#define LONGEST_CATCH_UP_NS (10 * NS_PER_SECOND)

static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
	interrupted = number;
}

static int find_mtu(const char *name, uint32_t *mtu, struct error *err)
{
	interface_list all = {0};
	int code = netlink_interfaces(&all, err);

	for (size_t i = 0; !code && i < all.count; i++)
		if (!strcmp(all.items[i].name, name))
			*mtu = all.items[i].mtu;
	free(all.items);
	if (!code && !*mtu)
		return error_set(err, -ENODEV, "there is no interface %s", text_quote(name).text);
	return code;
}

/* An IPv4 address may have a label, such as eth0:1, in place of the name. */
static bool is_on(const struct ifaddrs *entry, const char *name)
{
	size_t length = strcspn(entry->ifa_name, ":");

	return entry->ifa_addr && length == strlen(name) && !strncmp(entry->ifa_name, name, length);
}

static int add_addresses(const char *name, prefix_list *hosts, struct error *err)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return error_system(err, -errno, "cannot list the addresses");
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		const struct sockaddr_in *ipv4 = (const void *)entry->ifa_addr;
		const struct sockaddr_in6 *ipv6 = (const void *)entry->ifa_addr;

		if (is_on(entry, name) && ipv4->sin_family == AF_INET)
			*vector_add(hosts) = prefix_from_bytes(FAMILY_IPV4, &ipv4->sin_addr, 32);
		else if (is_on(entry, name) && ipv6->sin6_family == AF_INET6)
			*vector_add(hosts) = prefix_from_bytes(FAMILY_IPV6, &ipv6->sin6_addr, 128);
	}
	freeifaddrs(all);
	if (!hosts->count)
		return error_set(err, -EADDRNOTAVAIL,
				 "%s has no address; name the host's with --host", name);
	return 0;
}

/* Returns as capture_read() does. */
static int take_packet(struct capture *capture, uint32_t mtu, struct survey *survey,
		       struct error *err)
{
	struct capture_packet packet;
	struct parsed_frame headers;
	int code = capture_read(capture, &packet, err);

	if (code <= 0)
		return code;
	headers = capture_parse(capture, &packet, mtu);
	survey_add(survey, &headers, packet.time_ns);
	return code;
}

/* Reads what came before now, and is still on its way or in the buffer. */
static int catch_up(struct capture *capture, uint32_t mtu, struct survey *survey, struct error *err)
{
	uint64_t start_ns = boot_ns(), end_utc_ns = utc_ns(), elapsed_ns;
	int code;

	do {
		code = take_packet(capture, mtu, survey, err);
		elapsed_ns = boot_ns() - start_ns;
	} while (code >= 0 && survey->start_ns + survey->duration_ns < end_utc_ns &&
		 elapsed_ns < (code ? LONGEST_CATCH_UP_NS : LINGER_NS));
	return MIN(code, 0);
}

static int listen_for(struct capture *capture, uint64_t duration_ns, uint32_t mtu,
		      struct survey *survey, struct error *err)
{
	CLEANUP(progress_finish) struct progress progress = progress_start("packets");
	uint64_t start_ns = boot_ns(), elapsed_ns;

	while (!interrupted && (elapsed_ns = boot_ns() - start_ns) < duration_ns) {
		int code = take_packet(capture, mtu, survey, err);

		if (code < 0)
			return code;
		progress_update(&progress, survey->packets,
				(double)elapsed_ns / (double)duration_ns);
	}
	return catch_up(capture, mtu, survey, err);
}

static void report_missed(struct capture *capture, struct suggestion *suggestion)
{
	uint64_t packets = suggestion->survey->packets;

	suggestion->missed = capture_missed(capture);
	log_line("%scaptured %" PRIu64 " packets and missed %" PRIu64,
		 interrupted ? "stopped early; " : "", packets, suggestion->missed);
	if (100 * suggestion->missed > packets)
		*vector_add(&suggestion->advice.warnings) = memory_format(
			"the capture missed %" PRIu64 " packets, so the limits may be too tight",
			suggestion->missed);
}

int suggest_from_interface(const struct invocation *call, struct suggestion *suggestion,
			   struct error *err)
{
	const struct sigaction once = {.sa_handler = interrupt, .sa_flags = (int)SA_RESETHAND};
	CLEANUP(capture_close) struct capture *capture = NULL;
	uint64_t duration_ns;
	uint32_t mtu = 0;
	int code = duration_parse(call->duration ? call->duration : DEFAULT_DURATION, &duration_ns,
				  err);

	if (code)
		return error_wrap(err, code, "--for");
	if ((code = find_mtu(call->live, &mtu, err)) ||
	    (code = add_addresses(call->live, &suggestion->hosts, err)) ||
	    (code = capture_open_live(call->live, &capture, err)))
		return code;
	suggestion->advice.interface = call->live;

	sigaction(SIGINT, &once, NULL);
	sigaction(SIGTERM, &once, NULL);
	log_line("listening on %s for %s; Ctrl-C ends it early", call->live,
		 duration_format(duration_ns).text);
	code = listen_for(capture, duration_ns, mtu, suggestion->survey, err);
	if (!code)
		report_missed(capture, suggestion);
	return code;
}
