# Game servers that speak Valve's Source protocol, one on each port. Queries from server browsers
# are limited apart from play, and a flood from forged sources leaves running games alone.
#
# For another game, change the ports, and set `payload` to the first bytes of its queries.
interfaces: [eth0]
rules:
  # Queries and the handshake for joining start with ff ff ff ff, which play never does.
  - name: query
    port: &servers udp/27015-27030
    payload: {offset: 0, hex: ffffffff}
    per: [source, port]
    rate: 5/s
    burst: 20

  # A2S_INFO, the usual query in floods. With a cap of its own, it cannot spend the one that
  # joining players need. For A2S_PLAYER and A2S_RULES, copy the rule with 55 and 56 for 54.
  - name: info
    port: *servers
    payload: {offset: 0, hex: ffffffff54}
    per: [port]
    rate: 500/s
    adaptive: true

  # One address on one server: room for four players at 128 ticks. For a LAN party behind one NAT,
  # give its address more: `weir set player --source ADDRESS rate=5000/s`.
  - name: player
    port: *servers
    per: [source, port]
    rate: 600/s

  # A cap for each server, so that a flood on one spares the others. Those who have played for 3
  # seconds are `ongoing` and go round it. Leave room for all to join at once: slots x tick rate.
  # A patient forger can become `ongoing` too, so keep the rule above.
  - name: server
    port: *servers
    per: [port]
    rate: 10000/s
    burst: 2000
    adaptive: true
    exempt: [ongoing]

  # All else but SSH. Steam, updates and open RCON connections go round it.
  - name: rest
    except-port: [tcp/22, *servers]
    per: total
    rate: 5000/s
    adaptive: true
    exempt: [replies, established]
