# Example alerts, for rule_files in prometheus.yml. Fit the patterns and the thresholds to your game.
groups:
  # From /metrics of worldctl serve.
  - name: worldstore-worlds
    rules:
      # Name only the worlds that should always be running: a finished match grows old too.
      - alert: WorldStoppedRecording
        expr: worldstore_world_head_age_seconds{world=~"shard-.*"} > 60
        for: 2m
        annotations:
          summary: "{{ $labels.world }} has stopped recording"
      - alert: ReadModelBehind
        expr: worldstore_world_read_model_lag_ticks > 36000
        for: 10m
        annotations:
          summary: "A read model of {{ $labels.world }} is far behind, and holds pruning back"
      - alert: WorldGrowingFast
        expr: delta(worldstore_world_bytes[1h]) > 10e9
        annotations:
          summary: "{{ $labels.world }} grew by over 10 GB in an hour"
      - alert: WorldsUnwatched
        expr: worldstore_world_metrics_up == 0 or worldstore_worlds_omitted > 0
        for: 5m
        annotations:
          summary: The database does not answer, or some worlds are past --metric-worlds

  # From a Go game that registers promrecorder.NewCollector.
      - alert: RetentionIsBehind
        expr: worldstore_world_maintenance_lag_seconds > 3600
        for: 10m
        annotations:
          summary: "The policy of {{ $labels.world }} is not being applied; see worldstore_world_retention_held"
  - name: worldstore-recorders
    rules:
      - alert: RecorderStopped
        expr: worldstore_recorder_up == 0
        for: 1m
        annotations:
          summary: "The recorder of {{ $labels.world }} was fenced or has failed"
      - alert: TransferStuck
        expr: worldstore_world_transfer_wait_seconds > 300
        annotations:
          summary: "Entities have waited 5 minutes on their way from or to {{ $labels.world }}; see worldctl transfers"
      - alert: TicksNotDurable
        expr: worldstore_recorder_lag_seconds > 10
        for: 1m
        annotations:
          summary: "A crash would lose over 10 s of {{ $labels.world }}"
      - alert: GameHeldUp
        expr: increase(worldstore_recorder_stalls_total[5m]) > 0
        annotations:
          summary: "{{ $labels.world }} found its buffer full"
