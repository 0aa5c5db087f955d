# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: an incident alerts at its first scrape, even if it is over by then
    interval: 30s
    input_series:
      - series: 'weir_rule_incident_open{rule="long"}'
        values: 0 0 1 1 1 0x10
      - series: 'weir_rule_incidents_total{rule="long"}'
        values: 0 0 1x13
      - series: 'weir_rule_incidents_total{rule="brief"}'
        values: 4 4 5x13
      - series: 'weir_rule_incidents_total{rule="calm"}'
        values: 2x15
    alert_rule_test:
      - {alertname: WeirIncident, eval_time: 30s, exp_alerts: []}
      - alertname: WeirIncident
        eval_time: 1m
        exp_alerts:
          - exp_labels: {rule: long, severity: warning}
            exp_annotations:
              summary: Rule long is limiting a flood
              description: "`weir incidents` shows its target, its signatures and its sources."
          - exp_labels: {rule: brief, severity: warning}
            exp_annotations:
              summary: Rule brief is limiting a flood
              description: "`weir incidents` shows its target, its signatures and its sources."
      - {alertname: WeirIncident, eval_time: 5m, exp_alerts: []}

  - name: a flooded rule alerts, and a busy or an idle one does not
    interval: 1m
    input_series:
      - series: 'weir_rule_packets_total{rule="flooded",verdict="passed"}'
        values: 0+6000x20
      - series: 'weir_rule_packets_total{rule="flooded",verdict="limited"}'
        values: 0+18000x20
      - series: 'weir_rule_packets_total{rule="busy",verdict="passed"}'
        values: 0+600000x20
      - series: 'weir_rule_packets_total{rule="busy",verdict="limited"}'
        values: 0+6000x20
      - series: 'weir_rule_packets_total{rule="idle",verdict="passed"}'
        values: 0+1x20
      - series: 'weir_rule_packets_total{rule="idle",verdict="limited"}'
        values: 0+9x20
    alert_rule_test:
      - {alertname: WeirHighRejectRate, eval_time: 3m, exp_alerts: []}
      - alertname: WeirHighRejectRate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {rule: flooded, severity: warning}
            exp_annotations:
              summary: Rule flooded limits 75% of its packets
              description: A flood, or a limit that is too low. `weir explain ADDRESS` shows whom it hits.

  - name: a full or overflowing table alerts, and a roomy one or a total does not
    interval: 1m
    input_series:
      - series: 'weir_table_used_slots{rule="full"}'
        values: 900x20
      - series: 'weir_table_slots{rule="full"}'
        values: 1000x20
      - series: 'weir_table_used_slots{rule="roomy"}'
        values: 500x20
      - series: 'weir_table_slots{rule="roomy"}'
        values: 1000x20
      - series: 'weir_table_used_slots{rule="total"}'
        values: 0x20
      - series: 'weir_table_slots{rule="total"}'
        values: 0x20
      - series: 'weir_table_untracked_packets_total{rule="overflowing"}'
        values: 0+600x20
    alert_rule_test:
      - {alertname: WeirTablePressure, eval_time: 5m, exp_alerts: []}
      - alertname: WeirTablePressure
        eval_time: 15m
        exp_alerts:
          - exp_labels: {rule: full, severity: warning}
            exp_annotations:
              summary: The table of rule full is short of room
              description: Keys lose their slots early. Raise max-sources, or cap the total.
          - exp_labels: {rule: overflowing, severity: warning}
            exp_annotations:
              summary: The table of rule overflowing is short of room
              description: Keys lose their slots early. Raise max-sources, or cap the total.

  - name: a lasting outage alerts once for each host, and a blip does not
    interval: 1m
    input_series:
      - series: 'weir_redis_up{instance="down"}'
        values: 1 1 0x10
      - series: 'weir_fleet_outage{instance="down",rule="r"}'
        values: 0 0 1x10
      - series: 'weir_redis_up{instance="refused"}'
        values: 1x12
      - series: 'weir_fleet_outage{instance="refused",rule="r"}'
        values: 0 0 1x10
      - series: 'weir_redis_up{instance="blip"}'
        values: 1x4 0 1x6
    alert_rule_test:
      - {alertname: WeirRedisDegraded, eval_time: 3m, exp_alerts: []}
      - alertname: WeirRedisDegraded
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: down, severity: warning}
            exp_annotations:
              summary: down is cut off from its fleet
              description: Fleet rules follow their on-outage. `weir status` names the cause.
          - exp_labels: {instance: refused, severity: warning}
            exp_annotations:
              summary: refused is cut off from its fleet
              description: Fleet rules follow their on-outage. `weir status` names the cause.

  - name: a host with no interface alerts
    interval: 1m
    input_series:
      - series: 'weir_interfaces_attached{instance="bare"}'
        values: 1 1 0x5
      - series: 'weir_interfaces_attached{instance="well"}'
        values: 2x7
    alert_rule_test:
      - {alertname: WeirNotAttached, eval_time: 1m, exp_alerts: []}
      - alertname: WeirNotAttached
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: bare, severity: critical}
            exp_annotations:
              summary: weir on bare is attached to no interface
              description: Nothing is limited. `weir status` says why.

  - name: a host that stays degraded alerts
    interval: 1m
    input_series:
      - series: 'weir_degraded{instance="ill"}'
        values: 1x20
      - series: 'weir_degraded{instance="well"}'
        values: 0x20
    alert_rule_test:
      - {alertname: WeirDegraded, eval_time: 10m, exp_alerts: []}
      - alertname: WeirDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: weir on ill is degraded
              description: It goes on enforcing. `weir status` names what is amiss.

  - name: a silent controller alerts, and another job does not
    interval: 1m
    input_series:
      - series: 'up{job="weir",instance="a"}'
        values: 0x10
      - series: 'up{job="node",instance="a"}'
        values: 0x10
    alert_rule_test:
      - {alertname: WeirControllerDown, eval_time: 2m, exp_alerts: []}
      - alertname: WeirControllerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: weir, instance: a, severity: critical}
            exp_annotations:
              summary: weir on a does not answer
              description: After a crash the limits stay in force; after a stop they do not.
