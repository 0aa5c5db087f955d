/*
 * Sends a bounded flood of IPv4 packets out of one interface, for the tests and the demo, and
 * prints as JSON how many left, and in what time. It refuses any target outside 198.18.0.0/15, the
 * range that is reserved for benchmarks.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BATCH	     32
#define MAX_THREADS  16
#define MAX_SECONDS  60
#define PAUSE_US     1000
#define BENCHMARK_15 (0xc6120000 >> 17)

static const char usage[] =
	"usage: flood --interface NAME --mac ADDRESS --from ADDRESS --to ADDRESS [OPTION...]\n"
	"  --proto NAME     udp, syn, ack or dns (udp)\n"
	"  --port N         the destination port (9); the source port changes with each packet\n"
	"  --sources N      how many addresses to send from, counting up from --from (1)\n"
	"  --repeat N       packets from one source before the next (1)\n"
	"  --threads N      senders, each on its own core and all sending the same (1)\n"
	"  --count N        the most packets that each sender sends (10000000)\n"
	"  --rate N         the most packets a second from each sender (no limit)\n"
	"  --seconds N      the longest that they send (10); SIGTERM ends them sooner";

static atomic_bool stopping;

enum kind {
	KIND_UDP,
	KIND_SYN,
	KIND_ACK,
	KIND_DNS,
	KIND_COUNT
};

static const char *const kind_names[KIND_COUNT] = {"udp", "syn", "ack", "dns"};

/* A query for the address of "a.test". */
static const uint8_t query[] = {0, 1,	0, 0,	0,   1,	  0,   0, 0, 0, 0, 0,
				1, 'a', 4, 't', 'e', 's', 't', 0, 0, 1, 0, 1};

struct plan {
	struct sockaddr_ll link;
	uint32_t from;
	uint32_t to;
	uint32_t port;
	uint32_t sources;
	uint32_t repeat;
	uint32_t threads;
	uint32_t count;
	uint32_t rate;
	uint32_t seconds;
	enum kind kind;
};

struct packet {
	struct iphdr ip;
	union {
		struct tcphdr tcp;
		struct {
			struct udphdr udp;
			uint8_t query[sizeof(query)];
		};
	};
};

struct sender {
	const struct plan *plan;
	pthread_barrier_t *start;
	pthread_t thread;
	uint32_t index;
	uint32_t sent;
	double seconds;
};

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static uint16_t checksum(const void *data, size_t size, uint32_t sum)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < size; i += 2)
		sum += (uint32_t)bytes[i] << 8 | bytes[i + 1];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons((uint16_t)~sum);
}

/* Returns its size. */
static size_t build_packet(struct packet *packet, const struct plan *plan, uint32_t number)
{
	uint32_t from = plan->from + number / plan->repeat % plan->sources;
	uint16_t source_port = htons((uint16_t)(1024 + number % 64000));
	bool is_tcp = plan->kind == KIND_SYN || plan->kind == KIND_ACK;
	size_t size =
		plan->kind == KIND_DNS ? sizeof(*packet) : sizeof(packet->ip) + sizeof(packet->tcp);

	memset(packet, 0, sizeof(*packet));
	packet->ip = (struct iphdr){
		.version = 4,
		.ihl = 5,
		.tot_len = htons((uint16_t)size),
		.ttl = 64,
		.protocol = is_tcp ? IPPROTO_TCP : IPPROTO_UDP,
		.saddr = htonl(from),
		.daddr = htonl(plan->to),
	};
	packet->ip.check = checksum(&packet->ip, sizeof(packet->ip), 0);

	if (!is_tcp) {
		packet->udp.source = source_port;
		packet->udp.dest = htons((uint16_t)plan->port);
		packet->udp.len = htons((uint16_t)(size - sizeof(packet->ip)));
		if (plan->kind == KIND_DNS)
			memcpy(packet->query, query, sizeof(query));
		return size;
	}
	packet->tcp.source = source_port;
	packet->tcp.dest = htons((uint16_t)plan->port);
	packet->tcp.seq = htonl(number);
	packet->tcp.doff = 5;
	packet->tcp.syn = plan->kind == KIND_SYN;
	packet->tcp.ack = plan->kind == KIND_ACK;
	packet->tcp.ack_seq = packet->tcp.ack ? number * 2654435761u : 0;
	packet->tcp.window = htons(65535);
	packet->tcp.check =
		checksum(&packet->tcp, sizeof(packet->tcp),
			 (from >> 16) + (from & 0xffff) + (plan->to >> 16) + (plan->to & 0xffff) +
				 IPPROTO_TCP + (uint32_t)sizeof(packet->tcp));
	return size;
}

/* Keeps this thread on one of the cores that it may use. */
static void pin_to_core(uint32_t index)
{
	cpu_set_t cores;
	size_t core = 0;

	if (sched_getaffinity(0, sizeof(cores), &cores))
		err(1, "cannot list the cores");
	for (index %= (uint32_t)CPU_COUNT(&cores); !CPU_ISSET(core, &cores) || index--;)
		core++;
	CPU_ZERO(&cores);
	CPU_SET(core, &cores);
	if (sched_setaffinity(0, sizeof(cores), &cores))
		err(1, "cannot move to core %zu", core);
}

/* Returns how many packets left. One that found the device's queue full did not. */
static uint32_t send_batch(int fd, const struct plan *plan, uint32_t first, uint32_t due)
{
	uint32_t count = due - first < BATCH ? due - first : BATCH;
	struct sockaddr_ll link = plan->link;
	struct mmsghdr messages[BATCH];
	struct packet packets[BATCH];
	struct iovec parts[BATCH];
	int sent;

	for (uint32_t i = 0; i < count; i++) {
		parts[i] = (struct iovec){&packets[i], build_packet(&packets[i], plan, first + i)};
		messages[i].msg_hdr = (struct msghdr){
			.msg_name = &link,
			.msg_namelen = sizeof(link),
			.msg_iov = &parts[i],
			.msg_iovlen = 1,
		};
	}
	sent = sendmmsg(fd, messages, count, 0);
	if (sent < 0 && errno != ENOBUFS)
		err(1, "cannot send");
	return sent < 0 ? 0 : (uint32_t)sent;
}

/* How many packets should have left by now. */
static uint32_t packets_due(const struct plan *plan, double elapsed_s)
{
	double paced = 1 + plan->rate * elapsed_s;

	return plan->rate && paced < plan->count ? (uint32_t)paced : plan->count;
}

static void *send_flood(void *argument)
{
	struct sender *sender = argument;
	const struct plan *plan = sender->plan;
	int fd = socket(AF_PACKET, SOCK_DGRAM, 0);
	uint32_t sent = 0;
	double start_s;

	/* Past the qdisc, each core has its own queue, and a full one is reported. */
	if (fd < 0 || setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &(int){1}, sizeof(int)))
		err(1, "cannot open a packet socket");
	pin_to_core(sender->index);
	pthread_barrier_wait(sender->start);

	start_s = now_s();
	while (sent < plan->count && !stopping) {
		double elapsed_s = now_s() - start_s;
		uint32_t due = packets_due(plan, elapsed_s);

		if (elapsed_s >= plan->seconds)
			break;
		if (sent < due)
			sent += send_batch(fd, plan, sent, due);
		if (sent == due && sent < plan->count)
			usleep(PAUSE_US);
	}
	sender->sent = sent;
	sender->seconds = now_s() - start_s;
	close(fd);
	return NULL;
}

static uint32_t parse_number(const char *text, uint32_t most)
{
	char *end;
	unsigned long long number = strtoull(text, &end, 10);

	if (*end || number < 1 || number > most)
		errx(2, "\"%s\" is not a number from 1 to %u", text, most);
	return (uint32_t)number;
}

static uint32_t parse_address(const char *text)
{
	struct in_addr address;

	if (inet_pton(AF_INET, text, &address) != 1)
		errx(2, "\"%s\" is not an IPv4 address", text);
	return ntohl(address.s_addr);
}

static enum kind parse_kind(const char *text)
{
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		if (!strcmp(text, kind_names[kind]))
			return kind;
	errx(2, "\"%s\" is not udp, syn, ack or dns", text);
}

static void parse_option(struct plan *plan, int option, const char *text)
{
	switch (option) {
	case 'i':
		plan->link.sll_ifindex = (int)if_nametoindex(text);
		if (!plan->link.sll_ifindex)
			err(1, "%s", text);
		break;
	case 'm':
		if (!ether_aton_r(text, (struct ether_addr *)plan->link.sll_addr))
			errx(2, "\"%s\" is not an Ethernet address", text);
		plan->link.sll_halen = ETH_ALEN;
		break;
	case 'f':
		plan->from = parse_address(text);
		break;
	case 't':
		plan->to = parse_address(text);
		if (plan->to >> 17 != BENCHMARK_15)
			errx(2, "%s is not a test address: use one in 198.18.0.0/15", text);
		break;
	case 'P':
		plan->kind = parse_kind(text);
		break;
	case 'p':
		plan->port = parse_number(text, UINT16_MAX);
		break;
	case 'n':
		plan->sources = parse_number(text, UINT32_MAX);
		break;
	case 'r':
		plan->repeat = parse_number(text, UINT32_MAX);
		break;
	case 'j':
		plan->threads = parse_number(text, MAX_THREADS);
		break;
	case 'c':
		plan->count = parse_number(text, UINT32_MAX);
		break;
	case 'R':
		plan->rate = parse_number(text, UINT32_MAX);
		break;
	case 's':
		plan->seconds = parse_number(text, MAX_SECONDS);
		break;
	default:
		errx(2, "%s", usage);
	}
}

static struct plan parse_plan(int argc, char **argv)
{
	static const struct option options[] = {
		{"interface", required_argument, NULL, 'i'},
		{"mac", required_argument, NULL, 'm'},
		{"from", required_argument, NULL, 'f'},
		{"to", required_argument, NULL, 't'},
		{"proto", required_argument, NULL, 'P'},
		{"port", required_argument, NULL, 'p'},
		{"sources", required_argument, NULL, 'n'},
		{"repeat", required_argument, NULL, 'r'},
		{"threads", required_argument, NULL, 'j'},
		{"count", required_argument, NULL, 'c'},
		{"rate", required_argument, NULL, 'R'},
		{"seconds", required_argument, NULL, 's'},
		{0},
	};
	struct plan plan = {
		.link = {.sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_IP)},
		.port = 9,
		.sources = 1,
		.repeat = 1,
		.threads = 1,
		.count = 10000000,
		.seconds = 10,
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1)
		parse_option(&plan, option, optarg);
	if (optind < argc || !plan.link.sll_ifindex || !plan.link.sll_halen || !plan.from ||
	    !plan.to)
		errx(2, "%s", usage);
	return plan;
}

static void stop(int signal_number)
{
	(void)signal_number;
	stopping = true;
}

int main(int argc, char **argv)
{
	struct plan plan = parse_plan(argc, argv);
	struct sender senders[MAX_THREADS] = {0};
	unsigned long long sent = 0;
	pthread_barrier_t start;

	signal(SIGTERM, stop);
	pthread_barrier_init(&start, NULL, plan.threads);
	for (uint32_t i = 0; i < plan.threads; i++) {
		senders[i] = (struct sender){.plan = &plan, .start = &start, .index = i};
		errno = pthread_create(&senders[i].thread, NULL, send_flood, &senders[i]);
		if (errno)
			err(1, "cannot start a sender");
	}
	for (uint32_t i = 0; i < plan.threads; i++) {
		pthread_join(senders[i].thread, NULL);
		sent += senders[i].sent;
	}
	printf("{\"sent\": %llu, \"seconds\": %f}\n", sent, senders[0].seconds);
	return 0;
}
