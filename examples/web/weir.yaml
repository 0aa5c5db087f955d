# A web server that keeps serving, first-time visitors too, through floods from forged addresses.
# Open connections are in no cap. Past its rate, an `adaptive` cap drops the flood first.
interfaces: [eth0]
rules:
  # New connections from each real client. A browser opens about six; an office behind a NAT, or a
  # proxy in front of this server, many more. List a proxy or a CDN in `allow`.
  - name: client
    port: &web [tcp/80, tcp/443]
    handshake: true
    rate: 200/s
    burst: 1000

  # Past this rate weir answers SYNs itself, and only those who answer in turn reach the server.
  # Clients that have connected in the last day are `known`, and are not asked.
  - name: syn
    except-port: tcp/22
    tcp-flags: syn
    per: total
    rate: 2000/s
    action: challenge
    adaptive: true
    exempt: [replies, known]

  # ACKs and RSTs of no connection.
  - name: stray
    except-port: tcp/22
    tcp-flags: no-syn
    per: total
    rate: 1000/s
    adaptive: true
    exempt: [replies, established]

  # HTTP/3. A browser that gets no answer here uses TCP, and is then `known`.
  - name: quic
    port: udp/443
    per: total
    rate: 20000/s
    adaptive: true
    exempt: [replies, known]

  # Other UDP, ICMP and all else. If the host has such a service, give it a cap of its own.
  - name: rest
    except-proto: tcp
    except-port: udp/443
    per: total
    rate: 1000/s
    adaptive: true
    exempt: [replies, established]

  # A forger can use a known client's address. These two bound what that gains.
  - name: known-syn
    except-port: tcp/22
    tcp-flags: syn
    rate: 1000/s
    action: challenge

  - name: known-quic
    port: udp/443
    rate: 50000/s
