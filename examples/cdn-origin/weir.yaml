# A web server that only its CDN may reach. The CDN is unlimited on ports 80 and 443, and everyone
# else is refused there. On other ports the CDN is a stranger like any other, since anyone can rent
# a place in its ranges: that is why they are not in `allow-files`.
#
# Fill cdn-ranges.txt first. As it is shipped, the site is closed to your CDN too.
interfaces: [eth0]
rules:
  # To see first who still comes directly, add `action: count`.
  - name: direct
    proto: [tcp, udp] # UDP is for HTTP/3
    port: [80, 443]
    except-files: cdn-ranges.txt
    # except: [192.0.2.10] # your monitoring
    rate: 0

  - name: ssh
    proto: tcp
    port: 22
    syn: true
    rate: 10/min

  # Every other port, for each source. Raise it if the host has another busy service.
  - name: client
    except-port: &elsewhere [tcp/22, tcp/80, tcp/443, udp/80, udp/443]
    rate: 1000/s

  # Forged sources each get a new allowance above, so cap their sum. SSH stays outside the cap, and
  # the host's own downloads and open connections go round it.
  - name: rest
    except-port: *elsewhere
    per: total
    rate: 10000/s
    adaptive: true
    exempt: [replies, established]
