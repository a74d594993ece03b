# For `promtool test rules`: a healthy fabric raises no alert, and a broken one raises each.
rule_files: [lanewright.rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - series: 'lanewright_lost_pairs'
        values: 0x2400
      - series: 'lanewright_routing_info{opensm_engine="file"}'
        values: 1+0x2400
      - series: 'lanewright_tables_installed'
        values: 1+0x2400
      - series: 'lanewright_last_read_back_timestamp_seconds{source="deploy"}'
        values: 0+300x2400
      - series: 'lanewright_last_read_back_timestamp_seconds{source="plugin"}'
        values: 0x2400
      - series: 'lanewright_max_load'
        values: 300+0x2400
      - series: 'lanewright_load_floor'
        values: 100+0x2400
      - series: 'lanewright_parts{kind="host",state="missing"}'
        values: 9+0x2400
      - series: 'lanewright_parts{kind="cable",state="drained"}'
        values: 0x2400
    promql_expr_test:
      - expr: ALERTS
        eval_time: 8d
        exp_samples: []
  - interval: 5m
    input_series:
      - series: 'lanewright_lost_pairs'
        values: 12+0x2400
      - series: 'lanewright_routing_info{opensm_engine="nue"}'
        values: 1+0x2400
      - series: 'lanewright_tables_installed'
        values: 0x2400
      - series: 'lanewright_last_read_back_timestamp_seconds{source="deploy"}'
        values: 0x2400
      - series: 'lanewright_max_load'
        values: 100+0x2000 300+0x400
      - series: 'lanewright_load_floor'
        values: 100+0x2400
      - series: 'lanewright_parts{kind="cable",state="slow"}'
        values: 2+0x2400
      - series: 'lanewright_parts{kind="switch",state="drained"}'
        values: 3+0x2400
    alert_rule_test:
      - eval_time: 8d
        alertname: LanewrightLostPairs
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "12 pairs of adapters have no working route"}
      - eval_time: 8d
        alertname: LanewrightOtherEngine
        exp_alerts:
          - exp_labels: {severity: critical, opensm_engine: nue}
            exp_annotations: {summary: "OpenSM routes with nue; its log says why"}
      - eval_time: 8d
        alertname: LanewrightTablesDiffer
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The switches do not hold the routing"}
      - eval_time: 8d
        alertname: LanewrightNoReadBack
        exp_alerts:
          - exp_labels: {severity: warning, source: deploy}
            exp_annotations: {summary: "The tables have not been read back for 15 minutes; is the timer running?"}
      - eval_time: 8d
        alertname: LanewrightUnbalanced
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The busiest link carries far more than before, and than it need"}
      - eval_time: 8d
        alertname: LanewrightPartsDown
        exp_alerts:
          - exp_labels: {severity: warning, kind: cable, state: slow}
            exp_annotations: {summary: "2 parts of kind cable are slow"}
      - eval_time: 8d
        alertname: LanewrightDrainForgotten
        exp_alerts:
          - exp_labels: {severity: info, kind: switch, state: drained}
            exp_annotations: {summary: "3 parts of kind switch have been drained for a week"}
