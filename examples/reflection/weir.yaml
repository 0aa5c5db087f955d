# Caps reflected floods: answers from other people's chargen (19), NTP (123), SNMP (161), SSDP
# (1900) and memcached (11211) servers, to questions that an attacker asked in your name. They come
# from thousands of real addresses, so only a cap on the total helps. These rules match only UDP,
# and so never SSH.
#
# On a public NTP server, remove the last rule: many clients behind one NAT can exceed it.
interfaces: [eth0]
rules:
  # What this host asked for is among the `replies`, and goes round the cap. That covers chrony,
  # systemd-timesyncd and SNMP polling. Other ports to consider: 389 (CLDAP) and 3702 (WSD).
  - name: reflected
    proto: udp
    source-port: &amplifiers [19, 123, 161, 1900, 11211]
    except-port: 123
    per: total
    rate: 100/s
    exempt: [replies]

  # ntpd asks from port 123, which is a server's port, so its answers are not `replies`. Size tells
  # them apart: the time takes at most 120 bytes, and amplified answers take hundreds. NTS answers
  # are large too: if ntpd uses NTS, name its servers here in `except`.
  - name: reflected-at-ntpd
    proto: udp
    source-port: *amplifiers
    port: 123
    length: 121-65535
    per: total
    rate: 100/s

  # ntpd asks each server about once a minute at most, and eight times in a row at the start.
  - name: ntpd
    proto: udp
    source-port: *amplifiers
    port: 123
    length: 0-120
    rate: 1/s
    burst: 16
