# Limits a container's published port, as in `docker run -p 8080:80 nginx`. Docker forwards such
# traffic past the INPUT chain, and so past ufw's rules. weir sees it first, before DNAT: name the
# published port (8080), not the container's (80).
#
# List the outer interface, not docker0. Traffic between containers is then left alone.
interfaces: [eth0]
rules:
  # New connections from each client. A browser opens about six; an office behind a NAT, many more.
  - name: client
    proto: tcp
    port: &published [8080]
    syn: true
    rate: 10/s
    burst: 50

  # Each SYN that passes takes an entry in the conntrack table that all containers share, so cap
  # the sum. Clients that have connected in the last day are `known`, and get in during a flood.
  # The cap is only for the published ports, so SSH stays open.
  - name: published
    proto: tcp
    port: *published
    syn: true
    per: total
    rate: 2000/s
    exempt: [known]
