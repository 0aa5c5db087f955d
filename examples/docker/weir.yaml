# Limits a container's published port, as in `docker run -p 8080:80 nginx`. Docker forwards such
# traffic past the INPUT chain, and so past ufw's rules. weir sees it first, before DNAT: name the
# published port (8080), not the container's (80).
#
# Each forged packet that passes takes an entry in the conntrack table that all containers share,
# whatever port it is for. So everything but SSH is under some cap.
#
# List the outer interface, not docker0. Traffic between containers is then left alone.
interfaces: [eth0]
rules:
  # New connections from each client. A browser opens about six; an office behind a NAT, many more.
  - name: client
    port: &published [tcp/8080]
    tcp-flags: syn
    rate: 10/s
    burst: 50

  # Their sum. Clients that have connected in the last day are `known`, and get in during a flood.
  # A new one gets in when it repeats its SYN, after a second.
  - name: published
    port: *published
    tcp-flags: syn
    per: total
    rate: 2000/s
    action: challenge
    adaptive: true
    exempt: [replies, known]

  # SYNs for other ports but SSH. If the host has another busy service, raise it.
  - name: syn
    except-port: [tcp/22, *published]
    tcp-flags: syn
    per: total
    rate: 500/s
    action: challenge
    adaptive: true

  # ACKs and RSTs of no connection. With a cap of their own, they cannot spend those above.
  - name: stray
    except-port: tcp/22
    tcp-flags: no-syn
    per: total
    rate: 500/s
    adaptive: true
    exempt: [replies, established]

  # UDP and all else. The containers' own calls and running tunnels go round it.
  - name: rest
    except-proto: tcp
    per: total
    rate: 1000/s
    adaptive: true
    exempt: [replies, established, ongoing]

  # A patient forger can become `ongoing` at a UDP service that answers anyone.
  - name: sender
    except-proto: tcp
    rate: 50000/s
    exempt: [replies, established]
