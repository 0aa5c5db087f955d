# A router that holds each customer to a plan, up and down. A customer's IPv4 address and IPv6
# prefix are in one `group`, and draw on one allowance.
#
# List the interface that faces the customers. On the uplink, NAT would hide their addresses. So
# `in` is a customer's upload, and `out` its download.
#
# To add a customer, add two lines to each rule, and run `weir apply` on this file. A plan can also
# change live, for the whole group: `weir set down --source 198.51.100.10 rate=100mbit`.
#
# The excess is dropped. A plan's burst is 100 ms of its rate: with much less, TCP falls short of
# the rate. To queue the excess instead, see docs/pacing.md.
interfaces: [eth1]

# What goes to the router itself counts too. To keep your own network out of all plans:
# allow: [192.0.2.0/24]

rules:
  - name: up
    direction: in
    per: source
    rate: 1mbit # for each address that has no plan; 0 shuts them out
    burst: 32KB
    overrides:
      198.51.100.10: {group: customer-1, rate: 10mbit, burst: 125KB}
      2001:db8:100:100::/56: {group: customer-1}

      198.51.100.11: {group: customer-2, rate: 40mbit, burst: 500KB}
      2001:db8:100:200::/56: {group: customer-2}

  - name: down
    direction: out
    per: destination
    rate: 2mbit
    burst: 32KB
    overrides:
      198.51.100.10: {group: customer-1, rate: 50mbit, burst: 625KB}
      2001:db8:100:100::/56: {group: customer-1}

      198.51.100.11: {group: customer-2, rate: 200mbit, burst: 2500KB}
      2001:db8:100:200::/56: {group: customer-2}
