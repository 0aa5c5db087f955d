# Slows password guessing, like `ufw limit ssh`: five connections in 30 seconds pass, and the sixth
# shuts the source out until it has been quiet for 30 seconds. So a guesser that keeps going gets
# five tries and then none. Sessions that are open are never touched.
interfaces: [eth0]

# List what connects in quick succession, such as Ansible.
# allow: [192.0.2.10, "2001:db8:ad::/64"]

rules:
  - name: ssh
    proto: tcp
    port: 22
    handshake: true # counts real connections, so nobody can shut you out with forged SYNs
    algorithm: sliding-log # exact: no 30 seconds ever hold more than five
    rate: 5/30s
    action: reject # the client is told at once

    # Without these three, a guesser would get five more tries every 30 seconds. Each try renews
    # the ban: wait, or run `weir unban ADDRESS`.
    ban-after: 1/30s
    ban-for: 30s # 10m also holds off those that pause between rounds
    ban-renew: true
