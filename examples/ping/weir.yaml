# Limits ping, over IPv4 and IPv6, and no other ICMP. A limit on all of ICMP would also drop "packet
# too big" during a flood, and connections over a narrow path would hang. These rules never match
# SSH, or the answers to this host's own pings.
interfaces: [eth0]
rules:
  # Enough for ping, mtr and monitoring at once.
  - name: ping
    proto: icmp
    icmp-type: echo-request
    rate: 10/s
    burst: 20

  # For forged sources. In a flood that looks like real pings, the host looks down to those who
  # ping it, so put your monitoring in `except`.
  - name: all-pings
    proto: icmp
    icmp-type: echo-request
    # except: [192.0.2.10]
    per: total
    rate: 1000/s
    adaptive: true
