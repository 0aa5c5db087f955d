# weir's policy. As installed, it limits nothing and attaches to no interface.
#
#   1. Name your interfaces. Then write rules, or switch on those below, which
#      are the built-in policy of `weir run IFACE`:
#        sed -i 's/^  #-/  -/' THIS-FILE
#   2. weir check THIS-FILE
#   3. systemctl reload weir
#
# Over SSH, `weir apply --confirm 60s THIS-FILE` is safer than step 3: it goes
# back unless `weir confirm` follows. `man weir.yaml` has every key.

# Names or patterns, such as [eth0] or ["en*"].
interfaces: []

# Addresses that are never limited.
#allow: [192.0.2.0/24]

# Files of sources to drop, one address or prefix a line.
#deny-files: [drop.netset]

# More rules and lists, from files that packages or Ansible can drop in.
include: conf.d/*.yaml

# A packet passes if every rule that matches it admits it. With `action: count`
# a rule drops nothing, and `weir status` shows what it would have dropped.
rules:
  # Caps on strangers, for a host of any kind. Open connections, replies to the
  # host, running tunnels and clients that have connected in the last day use
  # none of them. Past its rate, an adaptive cap finds what sets the flood
  # apart, and drops that first.

  # SYNs from first-time clients. Past the rate, a client proves its address
  # and still gets in.
  #- {name: syn, tcp-flags: syn, per: total, rate: 10000/s, action: challenge, adaptive: true, exempt: [replies, known]}

  # TCP of no connection. Real ones are late packets of closed connections.
  # A fragment without its first has no flags, so it needs the second rule.
  #- {name: stray, tcp-flags: no-syn, per: total, rate: 10000/s, adaptive: true, exempt: [replies, established]}
  #- {name: stray-fragments, proto: tcp, fragment: true, per: total, rate: 5000/s, adaptive: true, exempt: [replies, established]}

  # VXLAN and Geneve answer from other ports, so they never count as running.
  # Only their small packets are capped, and loosely.
  #- {name: overlay, port: &overlay [udp/4789, udp/6081, udp/8472], length: 0-999, per: total, rate: 500000/s, adaptive: true, exempt: [replies, known]}

  # Other UDP, ESP, GRE and the like, by size. A QUIC upload or a tunnel is a
  # stranger for its first 3 s, and the bursts carry it through those.
  #- {name: small, except-proto: [tcp, icmp], except-port: *overlay, length: 0-999, per: total, rate: 50000/s, burst: 200000, adaptive: true, exempt: [replies, known, ongoing]}
  #- {name: large, except-proto: [tcp, icmp], except-port: *overlay, length: 1000-65535, per: total, rate: 100000/s, burst: 1000000, adaptive: true, exempt: [replies, known, ongoing]}

  # Long answers that nobody here asked for, from the services that floods are
  # reflected off: chargen, DNS, NTP, SNMP, CLDAP, SSDP, WS-Discovery, memcached.
  #- {name: reflected, proto: udp, source-port: [19, 53, 123, 161, 389, 1900, 3702, 11211], length: 200-65535, per: total, rate: 5000/s, adaptive: true, exempt: [replies, ongoing]}

  # Pings and errors. "Packet too big" about an exempt flow is exempt too, so
  # path MTU discovery works during a flood.
  #- {name: icmp, proto: icmp, per: total, rate: 5000/s, adaptive: true, exempt: [replies, established, known, ongoing]}

  # A flood can come from a known client's address. These bound each source, at
  # more than a load balancer or a large NAT starts.
  #- {name: source-syn, tcp-flags: syn, rate: 50000/s, action: challenge}
  #- {name: source-small, except-proto: tcp, except-port: *overlay, length: 0-999, rate: 200000/s, exempt: [replies, ongoing]}
