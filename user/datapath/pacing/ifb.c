#include "datapath/pacing/ifb.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>

#define LAST_PRIORITY 0xffffu
#define FIRST_ACTION  1

static struct nlmsghdr *about_device(struct netlink_buffer *buffer, uint16_t type, uint16_t flags,
				     const char *name)
{
	struct ifinfomsg header = {0};
	struct nlmsghdr *request = netlink_begin(buffer, type, flags, &header, sizeof(header));

	mnl_attr_put_strz(request, IFLA_IFNAME, name);
	return request;
}

static struct interface own_device(uint32_t ifindex)
{
	AUTO_FREE char *name = memory_format(IFB_PREFIX "%u", ifindex);
	struct interface device = netlink_interface(name);

	if (!device.own)
		device.index = 0;
	snprintf(device.name, sizeof(device.name), "%s", name);
	return device;
}

uint32_t ifb_find(uint32_t ifindex)
{
	return own_device(ifindex).index;
}

static void delete_device(const char *name)
{
	struct netlink_buffer buffer;

	netlink_ask(about_device(&buffer, RTM_DELLINK, 0, name), NULL, NULL);
}

/* Loading the ifb module also creates ifb0 and ifb1. If this call caused that, it deletes them. */
static int create_device(const char *name, struct error *err)
{
	static const char *const extras[] = {"ifb0", "ifb1"};
	struct netlink_buffer buffer;
	struct nlmsghdr *request =
		about_device(&buffer, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, name);
	struct nlattr *info = mnl_attr_nest_start(request, IFLA_LINKINFO);
	bool had_extras = if_nametoindex(extras[0]) || if_nametoindex(extras[1]);
	int code;

	mnl_attr_put_strz(request, IFLA_INFO_KIND, "ifb");
	mnl_attr_nest_end(request, info);
	code = netlink_ask(request, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(extras) && !had_extras; i++)
		delete_device(extras[i]);
	if (code == -EOPNOTSUPP)
		return error_set(err, code, "this kernel has no ifb devices");
	return code ? error_system(err, code, "cannot add the ifb device %s", name) : 0;
}

/* Without a link-local address the device sends nothing itself. This fails only without IPv6. */
static void disable_ipv6_address(const char *name)
{
	struct netlink_buffer buffer;
	struct nlmsghdr *request = about_device(&buffer, RTM_SETLINK, 0, name);
	struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
	struct nlattr *ipv6 = mnl_attr_nest_start(request, AF_INET6);

	mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
	mnl_attr_nest_end(request, ipv6);
	mnl_attr_nest_end(request, families);
	netlink_ask(request, NULL, NULL);
}

static int bring_up(const char *name, struct error *err)
{
	struct netlink_buffer buffer;
	struct nlmsghdr *request = about_device(&buffer, RTM_SETLINK, 0, name);
	struct ifinfomsg *header = mnl_nlmsg_get_payload(request);
	int code;

	disable_ipv6_address(name);
	header->ifi_flags = header->ifi_change = IFF_UP;
	code = netlink_ask(request, NULL, NULL);
	return code ? error_system(err, code, "cannot bring %s up", name) : 0;
}

int ifb_open(uint32_t ifindex, struct error *err)
{
	struct interface device = own_device(ifindex);
	int code = device.index ? 0 : create_device(device.name, err);

	if (code || (!device.up && (code = bring_up(device.name, err))))
		return code;
	return (int)(device.index ? device.index : ifb_find(ifindex));
}

static struct nlmsghdr *about_filter(struct netlink_buffer *buffer, uint16_t type, uint16_t flags,
				     uint32_t ifindex)
{
	struct tcmsg header = {
		.tcm_ifindex = (int)ifindex,
		.tcm_handle = HOOK_FILTER_HANDLE,
		.tcm_parent = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS),
		.tcm_info = TC_H_MAKE(LAST_PRIORITY << 16, htons(ETH_P_ALL)),
	};
	struct nlmsghdr *request = netlink_begin(buffer, type, flags, &header, sizeof(header));

	mnl_attr_put_strz(request, TCA_KIND, "bpf");
	return request;
}

static int note_target(const struct nlmsghdr *message, void *target)
{
	static const uint16_t path[] = {TCA_BPF_ACT, FIRST_ACTION, TCA_ACT_OPTIONS,
					TCA_MIRRED_PARMS};
	const struct nlattr *found = netlink_attribute(message, sizeof(struct tcmsg), TCA_OPTIONS);

	for (size_t i = 0; i < ARRAY_SIZE(path); i++)
		found = netlink_nested(found, path[i]);
	if (found && mnl_attr_get_payload_len(found) >= sizeof(struct tc_mirred))
		*(uint32_t *)target = ((struct tc_mirred *)mnl_attr_get_payload(found))->ifindex;
	return MNL_CB_OK;
}

bool ifb_is_fed(uint32_t ifindex, uint32_t ifb_index)
{
	struct netlink_buffer buffer;
	uint32_t target = 0;

	netlink_ask(about_filter(&buffer, RTM_GETTFILTER, 0, ifindex), note_target, &target);
	return target == ifb_index;
}

/* Before Linux 6.4 an ifb device drops what bpf_redirect() sends it, so mirred has to. */
static void put_redirection(struct nlmsghdr *request, uint32_t ifb_index)
{
	struct tc_mirred mirred = {
		.action = TC_ACT_STOLEN, .eaction = TCA_EGRESS_REDIR, .ifindex = ifb_index};
	struct nlattr *actions = mnl_attr_nest_start(request, TCA_BPF_ACT);
	struct nlattr *action = mnl_attr_nest_start(request, FIRST_ACTION);
	struct nlattr *options;

	mnl_attr_put_strz(request, TCA_ACT_KIND, "mirred");
	options = mnl_attr_nest_start(request, TCA_ACT_OPTIONS);
	mnl_attr_put(request, TCA_MIRRED_PARMS, sizeof(mirred), &mirred);
	mnl_attr_nest_end(request, options);
	mnl_attr_nest_end(request, action);
	mnl_attr_nest_end(request, actions);
}

int ifb_feed(struct hook hook, uint32_t ifb_index, int program_fd, struct error *err)
{
	struct netlink_buffer buffer;
	struct nlmsghdr *request =
		about_filter(&buffer, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, hook.ifindex);
	struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);
	int code = hook_need_clsact(hook, err);

	if (code)
		return code;
	mnl_attr_put_u32(request, TCA_BPF_FD, (uint32_t)program_fd);
	mnl_attr_put_strz(request, TCA_BPF_NAME, "weir_pacer");
	put_redirection(request, ifb_index);
	mnl_attr_nest_end(request, options);
	code = netlink_ask(request, NULL, NULL);
	if (code == -ENOENT)
		return error_set(err, -EOPNOTSUPP,
				 "this kernel lacks tc's mirred action (act_mirred) or its bpf "
				 "classifier (cls_bpf)");
	return code ? error_system(err, code, "cannot add a tc filter at priority %u",
				   LAST_PRIORITY)
		    : 0;
}

void ifb_remove(struct hook hook)
{
	struct interface device = own_device(hook.ifindex);
	struct netlink_buffer buffer;

	netlink_ask(about_filter(&buffer, RTM_DELTFILTER, 0, hook.ifindex), NULL, NULL);
	hook_release_clsact(hook);
	if (device.index)
		delete_device(device.name);
}
