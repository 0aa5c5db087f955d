# Caps reflected floods: answers from other people's chargen (19), NTP (123), SNMP (161), SSDP
# (1900) and memcached (11211) servers, to questions that an attacker asked in your name. They come
# from thousands of real addresses, so only a cap on the total helps. This rule matches only UDP,
# and so never SSH.
interfaces: [eth0]
rules:
  # What this host asked for is among the `replies`, and goes round the cap. That covers chrony,
  # ntpd, systemd-timesyncd and SNMP polling. Other ports to consider: 389 (CLDAP) and 3702 (WSD).
  # Many clients of a public NTP server ask from port 123: on one, add `except-port: 123`.
  - name: reflected
    proto: udp
    source-port: [19, 123, 161, 1900, 11211]
    per: total
    rate: 100/s
    exempt: [replies]
