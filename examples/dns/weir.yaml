# A DNS server, authoritative or recursive. No network can use it as a big amplifier or crowd out
# the others, and a flood from forged sources stays within what the server can answer.
interfaces: [eth0]
rules:
  # A forger that aims at one victim can vary the last bits of the address, so count by network.
  - name: network
    proto: [udp, tcp]
    port: 53
    ipv4-prefix: 24
    ipv6-prefix: 56
    rate: 1000/s
    burst: 2000
    # Big public resolvers ask for many users from few networks, and may need more:
    # overrides:
    #   192.0.2.0/24: 20000/s

  # Set this a little under what the server can answer; dnsperf measures that. Past it, a query gets
  # a truncated answer. A real resolver then asks over TCP, and is `known` for a day.
  - name: queries
    proto: udp
    port: 53
    per: total
    rate: 50000/s
    burst: 5000
    action: challenge
    adaptive: true
    exempt: [replies, known]

  # So TCP must stay open during a flood, of whatever kind.
  - name: syn
    port: tcp/53
    tcp-flags: syn
    per: total
    rate: 2000/s
    action: challenge
    adaptive: true
    exempt: [replies, known]

  - name: stray
    port: tcp/53
    tcp-flags: no-syn
    per: total
    rate: 1000/s
    adaptive: true
    exempt: [replies, established]

  # All else but SSH, such as other servers' answers reflected at this one. Answers to the host's
  # own queries are `replies`, with all their fragments.
  - name: rest
    except-port: [tcp/22, tcp/53, udp/53]
    per: total
    rate: 5000/s
    adaptive: true
    exempt: [replies, established]
