# Answers a client that opens too many connections with "429 Too Many Requests", in place of
# silence. weir marks the excess, nftables.conf turns marked connections to another port, and
# there nginx.conf refuses them politely.
#
#   cp nginx.conf /etc/nginx/conf.d/weir.conf && nginx -s reload
#   nft -f nftables.conf
#   weir run -c weir.yaml
#
# weir counts connections, not requests: nginx's keepalive_requests bounds the requests in each.
interfaces: [eth0]
rules:
  # Each client may open 20 connections at once, and then one a second.
  - name: web
    proto: tcp
    port: 80
    syn: true
    rate: 1/s
    burst: 20
    action: mark
    mark: 0x10/0x10 # one bit; the others are left to whoever else uses marks

  # A 429 costs a handshake and a request, so a flood is still dropped.
  - name: web-flood
    proto: tcp
    port: 80
    syn: true
    rate: 200/s
