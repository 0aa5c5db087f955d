#include "datapath/challenge/firewall.h"

#include <arpa/inet.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/xt_tcpudp.h>
#include <netinet/tcp.h>
#include <string.h>

#include "datapath/attach/netlink.h"

#define NFT_REQUEST(type) (NFNL_SUBSYS_NFTABLES << 8 | (type))
#define FLAGS_OFFSET	  offsetof(struct tcphdr, th_flags)

static uint32_t number_in(const struct nlattr *data, uint16_t type)
{
	const struct nlattr *number = netlink_nested(data, type);

	return number ? ntohl(mnl_attr_get_u32(number)) : 0;
}

static bool text_is(const struct nlattr *data, uint16_t type, const char *text)
{
	const struct nlattr *found = netlink_nested(data, type);

	return found && !strcmp(mnl_attr_get_str(found), text);
}

/* iptables keeps some of its matches as they are, inside the rules that it gives to nftables. */
static bool reads_flags(const struct nlattr *expression)
{
	const struct nlattr *data = netlink_nested(expression, NFTA_EXPR_DATA);
	const struct nlattr *info = netlink_nested(data, NFTA_MATCH_INFO);
	uint32_t offset = number_in(data, NFTA_PAYLOAD_OFFSET);

	if (text_is(expression, NFTA_EXPR_NAME, "payload"))
		return number_in(data, NFTA_PAYLOAD_BASE) == NFT_PAYLOAD_TRANSPORT_HEADER &&
		       offset <= FLAGS_OFFSET &&
		       FLAGS_OFFSET < offset + number_in(data, NFTA_PAYLOAD_LEN);
	return text_is(expression, NFTA_EXPR_NAME, "match") &&
	       text_is(data, NFTA_MATCH_NAME, "tcp") && info &&
	       ((const struct xt_tcp *)mnl_attr_get_payload(info))->flg_mask;
}

/* Such a rule goes by flags too, but refuses nobody. */
static bool clamps_mss(const struct nlattr *expression)
{
	const struct nlattr *data = netlink_nested(expression, NFTA_EXPR_DATA);

	return (text_is(expression, NFTA_EXPR_NAME, "exthdr") &&
		netlink_nested(data, NFTA_EXTHDR_SREG)) ||
	       (text_is(expression, NFTA_EXPR_NAME, "target") &&
		text_is(data, NFTA_TARGET_NAME, "TCPMSS"));
}

struct rule_traits {
	bool reads_flags;
	bool clamps_mss;
	uint16_t number; /* the last that it gives, which for a clamp is the MSS; or 0 */
};

static void note_number(const struct nlattr *expression, struct rule_traits *traits)
{
	const struct nlattr *data = netlink_nested(expression, NFTA_EXPR_DATA);
	const struct nlattr *value =
		netlink_nested(netlink_nested(data, NFTA_IMMEDIATE_DATA), NFTA_DATA_VALUE);
	const struct nlattr *info = netlink_nested(data, NFTA_TARGET_INFO);

	if (text_is(expression, NFTA_EXPR_NAME, "immediate") && value &&
	    mnl_attr_get_payload_len(value) == sizeof(uint16_t))
		traits->number = ntohs(mnl_attr_get_u16(value));
	else if (text_is(expression, NFTA_EXPR_NAME, "target") && info)
		traits->number = mnl_attr_get_u16(info);
}

static int check_expression(const struct nlattr *expression, void *data)
{
	struct rule_traits *traits = data;

	traits->reads_flags |= reads_flags(expression);
	traits->clamps_mss |= clamps_mss(expression);
	note_number(expression, traits);
	return MNL_CB_OK;
}

static int check_rule(const struct nlmsghdr *message, void *data)
{
	struct firewall_memory *found = data;
	const struct nlattr *list =
		netlink_attribute(message, sizeof(struct nfgenmsg), NFTA_RULE_EXPRESSIONS);
	struct rule_traits traits = {0};

	if (list)
		mnl_attr_parse_nested(list, check_expression, &traits);
	found->reads_flags |= traits.reads_flags && !traits.clamps_mss;
	if (traits.clamps_mss && traits.number &&
	    (!found->clamped_mss || traits.number < found->clamped_mss))
		found->clamped_mss = traits.number;
	return MNL_CB_OK;
}

static int read_generation(const struct nlmsghdr *message, void *generation)
{
	const struct nlattr *id = netlink_attribute(message, sizeof(struct nfgenmsg), NFTA_GEN_ID);

	*(uint32_t *)generation = id ? mnl_attr_get_u32(id) : 0;
	return MNL_CB_STOP;
}

/* The older iptables has no netlink, so any table of its own counts. */
static bool has_legacy_table(const char *path)
{
	AUTO_FCLOSE FILE *file = fopen(path, "re");

	return file && fgetc(file) != EOF;
}

enum cookie_obstacle firewall_obstacle(struct firewall_memory *memory)
{
	const struct nfgenmsg any = {0};
	struct firewall_memory found = {0};

	netlink_dump(NETLINK_NETFILTER, NFT_REQUEST(NFT_MSG_GETGEN), &any, sizeof(any),
		     read_generation, &found.generation);
	if (found.generation && found.generation != memory->generation) {
		if (netlink_dump(NETLINK_NETFILTER, NFT_REQUEST(NFT_MSG_GETRULE), &any, sizeof(any),
				 check_rule, &found))
			return OBSTACLE_UNCHECKED;
		*memory = found;
	}
	if (memory->reads_flags)
		return OBSTACLE_FIREWALL_FLAGS;
	return has_legacy_table("/proc/self/net/ip_tables_names") ||
			       has_legacy_table("/proc/self/net/ip6_tables_names")
		       ? OBSTACLE_LEGACY_FIREWALL
		       : OBSTACLE_NONE;
}
