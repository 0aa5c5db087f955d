# Prometheus alert rules for weir. Name this file under rule_files.
groups:
  - name: weir-incidents
    interval: 10s
    rules:
      - alert: WeirIncident
        # The counter catches an incident that opened and ended between two scrapes.
        expr: weir_rule_incident_open == 1 or increase(weir_rule_incidents_total[2m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} is limiting a flood"
          description: "`weir incidents` shows its target, its signatures and its sources."

  - name: weir
    rules:
      - alert: WeirHighRejectRate
        # A rule that sees a few packets reaches any ratio, so it must also refuse 10 a second.
        expr: |
          sum without (verdict) (rate(weir_rule_packets_total{verdict="limited"}[5m]))
            / sum without (verdict) (rate(weir_rule_packets_total[5m])) > 0.25
          and sum without (verdict) (rate(weir_rule_packets_total{verdict="limited"}[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} limits {{ $value | humanizePercentage }} of its packets"
          description: A flood, or a limit that is too low. `weir explain ADDRESS` shows whom it hits.

      - alert: WeirTablePressure
        # max-sources keys fill just over half of the slots.
        expr: |
          weir_table_used_slots / weir_table_slots > 0.8
          or rate(weir_table_untracked_packets_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The table of rule {{ $labels.rule }} is short of room"
          description: Keys lose their slots early. Raise max-sources, or cap the total.

      - alert: WeirRedisDegraded
        expr: weir_redis_up == 0 or max without (rule) (weir_fleet_outage) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is cut off from its fleet"
          description: Fleet rules follow their on-outage. `weir status` names the cause.

      - alert: WeirNotAttached
        expr: weir_interfaces_attached == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "weir on {{ $labels.instance }} is attached to no interface"
          description: Nothing is limited. `weir status` says why.

      - alert: WeirDegraded
        expr: weir_degraded > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "weir on {{ $labels.instance }} is degraded"
          description: It goes on enforcing. `weir status` names what is amiss.

      - alert: WeirControllerDown
        expr: up{job="weir"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "weir on {{ $labels.instance }} does not answer"
          description: After a crash the limits stay in force; after a stop they do not.
