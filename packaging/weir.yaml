# weir's policy. As installed, it limits nothing and attaches to no interface.
#
#   1. Name your interfaces, and uncomment or write some rules.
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

# A packet passes if every rule that matches it admits it. With `action: count`
# a rule drops nothing, and `weir status` shows what it would have dropped.
rules:
  # Each source may open 10 SSH connections a minute, and 5 at once.
  #- {name: ssh, proto: tcp, port: 22, handshake: true, rate: 10/min, burst: 5}

  # Each source may send 5000 packets a second, besides replies to this host.
  #- {name: client, rate: 5000/s}

  # Caps on all strangers together, for floods from forged addresses. Keep the
  # rule above beside them: that limits a forger who uses a known client's address.
  # Past the first, a new client proves that it is real, and gets in.
  #- {name: syn, tcp-flags: syn, except-port: 22, per: total, rate: 5000/s, action: challenge, exempt: [replies, known]}
  #- {name: stray, tcp-flags: no-syn, except-port: 22, per: total, rate: 5000/s, exempt: [replies, established]}
  #- {name: udp, proto: udp, per: total, rate: 100000/s, exempt: [replies, known]}
  #- {name: rest, except-proto: [tcp, udp], per: total, rate: 20000/s, exempt: [replies, established, known]}
