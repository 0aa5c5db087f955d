# Caps reflected floods: answers from other people's DNS, NTP, SSDP, memcached and other servers, to
# questions that an attacker asked in your name. They come from thousands of real addresses and from
# any port, so only a cap on all UDP that this host did not ask for helps. It never matches SSH.
interfaces: [eth0]
rules:
  # What this host asked for is among the `replies`, and goes round the cap: its DNS queries, chrony,
  # ntpd, SNMP polling and QUIC downloads. So do tunnels and calls that have run for 3 seconds.
  #
  # If the host serves anything over UDP, list those ports, or its new clients share this cap.
  - name: reflected
    proto: udp
    # except-port: [53, 443, 51820]
    per: total
    rate: 100/s
    adaptive: true
    exempt: [replies, ongoing]

  # A patient forger can become `ongoing` at a service that answers anyone.
  - name: sender
    proto: udp
    rate: 50000/s
