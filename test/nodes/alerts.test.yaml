rule_files: [../../chart/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'kruise_manager_is_leader{job="trimtab-metrics",pod="a"}', values: 1x10 0x10 }
      - { series: 'kruise_manager_is_leader{job="trimtab-metrics",pod="b"}', values: 0x21 }
      - { series: trimtab_standing_down, values: 0x10 1x10 }
      - { series: trimtab_outages, values: 0x10 1x10 }
      - { series: trimtab_webhook_certificate_expiry_timestamp_seconds, values: 500000x90 }
      - { series: 'controller_runtime_reconcile_total{job="trimtab-metrics",controller="c"}', values: 0+10x30 }
      - { series: 'controller_runtime_reconcile_errors_total{job="trimtab-metrics",controller="c"}', values: 0+9x30 }
      - {
          series: 'controller_runtime_webhook_latency_seconds_bucket{job="trimtab-metrics",webhook="/w",le="2.5"}',
          values: 0+1x30,
        }
      - {
          series: 'controller_runtime_webhook_latency_seconds_bucket{job="trimtab-metrics",webhook="/w",le="5"}',
          values: 0+2x30,
        }
      - {
          series: 'controller_runtime_webhook_latency_seconds_bucket{job="trimtab-metrics",webhook="/w",le="+Inf"}',
          values: 0+2x30,
        }
    promql_expr_test:
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 9m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 20m, exp_samples: [{ labels: "{}", value: 5 }] }
      - expr: count(ALERTS{alertstate="firing",alertname="TrimtabCertificateExpiring"})
        eval_time: 70m
        exp_samples: [{ labels: "{}", value: 1 }]
  - interval: 1m
    input_series:
      - {
          series: 'trimtab_rollout_state_start_time_seconds{namespace="a",name="web",state="StepUpgrade"}',
          values: 0x60,
        }
      - {
          series: 'trimtab_rollout_state_start_time_seconds{namespace="b",name="web",state="StepPaused"}',
          values: 0x60,
        }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="TrimtabReleaseStuck"}', eval_time: 29m, exp_samples: [] }
      - expr: count by (namespace) (ALERTS{alertname="TrimtabReleaseStuck",alertstate="firing"})
        eval_time: 32m
        exp_samples: [{ labels: '{namespace="a"}', value: 1 }]
