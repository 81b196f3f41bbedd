# Prometheus alert rules. Add this file to `rule_files:`, and scrape the API port under the job name sidecar.
groups:
  - name: sidecar
    rules:
      - alert: SidecarDown
        expr: up{job="sidecar"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer"}

      - alert: SidecarInputPaused
        expr: sidecar_ready == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} takes no records; /readyz says why"}

      - alert: SidecarOutputFailing
        expr: sidecar_output_up == 0 or sidecar_output_busy_seconds > 120
        for: 10m
        labels: {severity: page}
        annotations: {summary: "Rows for the output {{ $labels.output }} are piling up on disk"}

      - alert: SidecarQueuesFilling
        expr: sum without (output) (sidecar_output_queued_bytes) > 0.7 * sidecar_queue_limit_bytes
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Input will pause when limits.queue_disk is spent"}

      - alert: SidecarCheckpointsFailing
        expr: increase(sidecar_checkpoint_failures_total[15m]) > 0
        labels: {severity: page}
        annotations: {summary: "State cannot be saved, so the journal keeps growing"}

      - alert: SidecarInternalErrors
        expr: increase(sidecar_internal_errors_total[15m]) > 0
        labels: {severity: page}
        annotations: {summary: "Some records may be missing from the results; see the log"}

      # A series starts at its first drop, which increase() does not see: hence the second half.
      - alert: SidecarDroppingRecords
        expr: >-
          increase(sidecar_dropped_records_total[15m]) > 0
          or (sidecar_dropped_records_total unless sidecar_dropped_records_total offset 15m)
        labels: {severity: ticket}
        annotations: {summary: "Records are being dropped: {{ $labels.reason }}"}

      - alert: SidecarQuerySkipsMostRecords
        expr: >-
          rate(sidecar_query_skipped_records_total[15m])
          / ignoring (field) group_left rate(sidecar_query_records_total[15m]) > 0.9
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Most records for {{ $labels.query }} lack the field {{ $labels.field }}"}

      - alert: SidecarFetchPoolFilling
        expr: sidecar_fetch_pool_bytes > 0.8 * sidecar_fetch_pool_limit_bytes
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Nobody fetches some query's results, and the oldest will be dropped"}
