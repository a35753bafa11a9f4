groups:
  - name: dibs
    rules:
      - alert: DibsHasNoLeader
        expr: absent(dibs_leader * dibs_ready == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of dibs is scheduling, so new pods stay Pending.
      - alert: DibsHasSeveralLeaders
        expr: sum(dibs_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Several replicas of dibs are scheduling. Does one run without --leader-elect?
      - alert: DibsRestartsOften
        expr: changes(process_start_time_seconds[30m]) > 2 and on (job, instance) dibs_leader
        labels: {severity: warning}
        annotations:
          summary: A replica of dibs keeps restarting. The log of its last run ends with the cause.
      - alert: DibsQueueFileRefused
        expr: min(dibs_config_valid) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The queue file is invalid, and a restart would fail. /healthz has the line and the cause.
      - alert: DibsWatchIsSilent
        expr: max by (kind) (dibs_watch_silence_seconds) > 90
        labels: {severity: warning}
        annotations:
          summary: dibs hears nothing from the API server about {{ $labels.kind }}.
      - alert: DibsApiErrors
        expr: sum(rate(dibs_api_errors_total{code=~"0|401|429|5.."}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps failing or throttling the calls of dibs.
      - alert: DibsWritesAreRefused
        expr: sum(increase(dibs_bind_failures_total[10m]) + increase(dibs_placeholder_refusals_total[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Binds or placeholders keep being refused. The waiting pods carry the server's message.
      - alert: DibsBindsAreSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(dibs_bind_duration_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of all binds take more than 5 s.
      - alert: DibsCannotReadAnObject
        expr: sum(increase(dibs_unreadable_objects_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: dibs met an object that it cannot read. Its log has the name.
      - alert: DibsSetWorkAside
        expr: max(dibs_applications_set_aside + dibs_namespaces_set_aside) > 0 or sum(increase(dibs_application_faults_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: dibs met a bug and set an application aside. /healthz has its name, and the log has the error.
      - alert: DibsBudgetIsNearlySpent
        expr: max by (queue, resource) (dibs_budget_spent_hours / dibs_budget_hours) >= 0.9
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has spent 90% of its budget of {{ $labels.resource }}.
      - alert: DibsBudgetIsNotEnforced
        expr: max by (queue) (dibs_budget_enforced) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The budget of {{ $labels.queue }} is not enforced, as the accounts cannot be read. /healthz has the cause.
