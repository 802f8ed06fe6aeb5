# For: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'worldstore_world_head_age_seconds{world="shard-1"}', values: 0+60x10}
      - {series: 'worldstore_world_head_age_seconds{world="shard-2"}', values: 1+0x10}
      - {series: 'worldstore_world_head_age_seconds{world="match-9"}', values: 9000+60x10}
      - {series: 'worldstore_recorder_up{world="shard-1"}', values: 1 0+0x9}
      - {series: 'worldstore_recorder_up{world="shard-2"}', values: 1+0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: WorldStoppedRecording, exp_alerts: []}
      - eval_time: 5m
        alertname: WorldStoppedRecording
        exp_alerts:
          - {exp_labels: {world: shard-1}, exp_annotations: {summary: shard-1 has stopped recording}}
      - eval_time: 5m
        alertname: RecorderStopped
        exp_alerts:
          - {exp_labels: {world: shard-1}, exp_annotations: {summary: The recorder of shard-1 was fenced or has failed}}
