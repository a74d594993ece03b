# Alerts on the metrics of `lanewright deploy --metrics` and of the plugin. Name this file under `rule_files`.
groups:
  - name: lanewright
    rules:
      - alert: LanewrightLostPairs
        expr: lanewright_lost_pairs > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} pairs of adapters have no working route"
      - alert: LanewrightOtherEngine
        expr: lanewright_routing_info{opensm_engine!~"file|lanewright|unknown"}
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "OpenSM routes with {{ $labels.opensm_engine }}; its log says why"
      - alert: LanewrightTablesDiffer
        expr: lanewright_tables_installed == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The switches do not hold the routing"
      - alert: LanewrightNoReadBack
        expr: time() - lanewright_last_read_back_timestamp_seconds{source="deploy"} > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The tables have not been read back for 15 minutes; is the timer running?"
      - alert: LanewrightUnbalanced
        expr: lanewright_max_load > 2 * lanewright_load_floor and lanewright_max_load > 1.25 * min_over_time(lanewright_max_load[7d])
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The busiest link carries far more than before, and than it need"
      - alert: LanewrightPartsDown
        expr: lanewright_parts{kind!="host",state!="drained"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} parts of kind {{ $labels.kind }} are {{ $labels.state }}"
      - alert: LanewrightDrainForgotten
        expr: lanewright_parts{state="drained"} > 0
        for: 7d
        labels:
          severity: info
        annotations:
          summary: "{{ $value }} parts of kind {{ $labels.kind }} have been drained for a week"
