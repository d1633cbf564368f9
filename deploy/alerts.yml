groups:
  - name: phasecast
    rules:
      # A down target is a worker if it has exported a worker's metrics, if its job is named
      # for phasecast, or if every other live target of its job is a worker.
      - alert: PhasecastWorkerDown
        expr: |
          up == 0 and on (job, instance) last_over_time(phasecast_healthy[1d])
          or up{job=~"(?i).*phasecast(.?workers?)?"} == 0
          or up == 0 and on (job) (
            phasecast_healthy
            unless on (job) (up == 1 unless on (job, instance) phasecast_healthy)
          )
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Check the worker and its --listen."
      # Service discovery removes a dead worker's `up` series, so the rule above cannot see it.
      - alert: PhasecastNoWorkers
        expr: absent(phasecast_healthy)
        for: 2m
        annotations:
          summary: No worker exports metrics. Run phasecast doctor.
      # Each successful scrape between crashes resets the `for` timers of the rules above.
      - alert: PhasecastWorkerRestarting
        expr: |
          changes(process_start_time_seconds[15m]) >= 3
          and on (job, instance) last_over_time(phasecast_healthy[15m])
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Read its log."
      - alert: PhasecastWorkerStuck
        expr: phasecast_healthy == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} makes no progress. Run phasecast doctor."
      - alert: PhasecastNoInput
        expr: sum(rate(phasecast_inputs_total{stage="window", outcome="taken"}[5m])) == 0
        for: 10m
        annotations:
          summary: No worker is accepting metrics. Check the collectors with phasecast doctor.
      # A median over all stages and workers would hide a slow one among the others.
      - alert: PhasecastFallingBehind
        expr: histogram_quantile(0.5, rate(phasecast_latency_seconds_bucket[5m])) > 5
        for: 15m
        annotations:
          summary: "Median {{ $labels.stage }} latency exceeds 5 s on {{ $labels.instance }}. Add workers."
      - alert: PhasecastRefusingInput
        expr: sum(rate(phasecast_dead_letters_total[10m])) > 0
        for: 15m
        annotations:
          summary: Input is being dead-lettered continuously. Run phasecast watch dead-letters.
      # A worker counts losses as it starts, so often before its first scrape, and increase()
      # sees no change. The other two terms match a value that differs from the last one of an
      # hour ago, and any value of a process that started since.
      - alert: PhasecastInputLost
        expr: |
          increase(phasecast_inputs_total{outcome="lost"}[1h]) > 0
          or phasecast_inputs_total{outcome="lost"} > 0
            unless phasecast_inputs_total == last_over_time(phasecast_inputs_total{outcome="lost"}[1d] offset 1h)
          or phasecast_inputs_total{outcome="lost"} > 0
            and on (job, instance) time() - process_start_time_seconds < 3600
        annotations:
          summary: Retention deleted records before they were processed. Increase the retention.
      # The same three terms as PhasecastInputLost.
      - alert: PhasecastStateLost
        expr: |
          increase(phasecast_state_restore_failures_total[1h]) > 0
          or phasecast_state_restore_failures_total > 0
            unless phasecast_state_restore_failures_total == last_over_time(phasecast_state_restore_failures_total[1d] offset 1h)
          or phasecast_state_restore_failures_total > 0
            and on (job, instance) time() - process_start_time_seconds < 3600
        annotations:
          summary: "{{ $labels.instance }} could not restore {{ $labels.stage }} state. See its /health."
      # Aggregated by cluster, so that a restart or a rebalance does not reset the `for` timer.
      - alert: PhasecastModelDrift
        expr: max by (cluster) (last_over_time(phasecast_drift[5m])) == 1
        for: 1h
        annotations:
          summary: "Model drift on {{ $labels.cluster }}. Train a model on its history."
      - alert: PhasecastJobLate
        expr: max by (cluster) (max_over_time(phasecast_late_applications[1m])) > 0
        annotations:
          summary: "A job on {{ $labels.cluster }} is running much longer than usual. Run phasecast apps."
      - alert: PhasecastModelRejected
        expr: phasecast_model_rejected == 1
        for: 15m
        annotations:
          summary: "{{ $labels.instance }} cannot load its replaced model. Its log has the cause."
