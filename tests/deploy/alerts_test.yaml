# For promtool. Each alert is quiet at first, and fires once its fault has lasted.
rule_files: [../../deploy/chart/alerts.yaml]
tests:
  - name: A leader that is lost, then two at once
    interval: 1m
    input_series:
      - {series: 'dibs_leader{instance="a"}', values: 1x9 0x9 1x9}
      - {series: 'dibs_leader{instance="b"}', values: 0x9 0x9 1x9}
      - {series: 'dibs_ready{instance="a"}', values: 1x29}
      - {series: 'dibs_ready{instance="b"}', values: 1x29}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 14m, exp_samples: [{labels: '{alertname="DibsHasNoLeader"}', value: 1}]}
      - {expr: *firing, eval_time: 24m, exp_samples: [{labels: '{alertname="DibsHasSeveralLeaders"}', value: 1}]}

  - name: No replica at all
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="DibsHasNoLeader"}', value: 1}]}

  - name: A leader in every other kind of trouble, from minute 30
    interval: 1m
    input_series:
      - {series: 'dibs_leader{job="dibs",instance="a"}', values: 1x60}
      - {series: 'dibs_ready{job="dibs",instance="a"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="dibs",instance="a"}', values: 0x29 1+1x30}
      - {series: 'process_start_time_seconds{job="other",instance="z"}', values: 1+1x60}
      - {series: dibs_config_valid, values: 1x29 0x30}
      - {series: 'dibs_watch_silence_seconds{kind="pods"}', values: 60x29 100x30}
      - {series: 'dibs_api_errors_total{code="409"}', values: 0+600x60}
      - {series: 'dibs_api_errors_total{code="503"}', values: 0x29 0+60x30}
      - {series: dibs_bind_failures_total, values: 0x4 1x24 1+1x30}
      - {series: dibs_placeholder_refusals_total, values: 0x60}
      - {series: 'dibs_bind_duration_seconds_bucket{le="5"}', values: 0+10x29 290x30}
      - {series: 'dibs_bind_duration_seconds_bucket{le="15"}', values: 0+10x60}
      - {series: 'dibs_bind_duration_seconds_bucket{le="+Inf"}', values: 0+10x60}
      - {series: dibs_unreadable_objects_total, values: 0x49 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 58m
        exp_samples:
          - {labels: '{alertname="DibsRestartsOften"}', value: 1}
          - {labels: '{alertname="DibsQueueFileRefused"}', value: 1}
          - {labels: '{alertname="DibsWatchIsSilent"}', value: 1}
          - {labels: '{alertname="DibsApiErrors"}', value: 1}
          - {labels: '{alertname="DibsWritesAreRefused"}', value: 1}
          - {labels: '{alertname="DibsBindsAreSlow"}', value: 1}
          - {labels: '{alertname="DibsCannotReadAnObject"}', value: 1}

  - name: An application that stays set aside, a namespace that does, and a fault whose pods have gone at once
    interval: 1m
    input_series:
      - {series: dibs_leader, values: 1x120}
      - {series: dibs_ready, values: 1x120}
      - {series: dibs_application_faults_total, values: 0x9 1x89 2x20}
      - {series: dibs_applications_set_aside, values: 0x9 1x29 0x80}
      - {series: dibs_namespaces_set_aside, values: 0x59 1x9 0x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 35m, exp_samples: &aside [{labels: '{alertname="DibsSetWorkAside"}', value: 1}]}
      - {expr: *firing, eval_time: 45m, exp_samples: []}
      - {expr: *firing, eval_time: 65m, exp_samples: *aside}
      - {expr: *firing, eval_time: 105m, exp_samples: *aside}
      - {expr: *firing, eval_time: 119m, exp_samples: []}

  - name: A budget that reaches 90%, and one that cannot be enforced
    interval: 1m
    input_series:
      - {series: dibs_leader, values: 1x60}
      - {series: dibs_ready, values: 1x60}
      - {series: 'dibs_budget_hours{queue="root.a",resource="cpu"}', values: 100x60}
      - {series: 'dibs_budget_spent_hours{queue="root.a",resource="cpu"}', values: 80+1x19 0x40}
      - {series: 'dibs_budget_enforced{queue="root.a"}', values: 1x29 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="DibsBudgetIsNearlySpent"}', value: 1}]}
      - {expr: *firing, eval_time: 32m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="DibsBudgetIsNotEnforced"}', value: 1}]}
