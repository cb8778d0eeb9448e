# For `promtool test rules`.
rule_files: [alerts.yml]
tests:
  - name: a late queue fires once for all nodes, unless it is paused, and a large disk may be nine tenths full
    interval: 1m
    input_series:
      - { series: 'wharfie_queue_oldest_ready_seconds{instance="a", namespace="n", queue="late"}', values: 0+60x20 }
      - { series: 'wharfie_queue_oldest_ready_seconds{instance="b", namespace="n", queue="late"}', values: 0+60x20 }
      - { series: 'wharfie_queue_paused{instance="a", namespace="n", queue="late"}', values: 0x20 }
      - { series: 'wharfie_queue_oldest_ready_seconds{instance="a", namespace="n", queue="held"}', values: 0+60x20 }
      - { series: 'wharfie_queue_paused{instance="a", namespace="n", queue="held"}', values: 1x20 }
      - { series: 'wharfie_disk_free_bytes{instance="a"}', values: 1000000000x20 }
      - { series: 'wharfie_disk_size_bytes{instance="a"}', values: 20000000000x20 }
      - { series: 'wharfie_disk_free_bytes{instance="b"}', values: 50000000000x20 }
      - { series: 'wharfie_disk_size_bytes{instance="b"}', values: 4000000000000x20 }
    promql_expr_test:
      - expr: count by (alertname, instance, queue) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="WharfieQueueLate", queue="late"}', value: 1 }
          - { labels: '{alertname="WharfieDiskLow", instance="a"}', value: 1 }

  - name: failures and deaths fire for the worker and queue that have them
    interval: 1m
    input_series:
      - { series: 'wharfie_attempts_total{namespace="n", worker="bad", outcome="done"}', values: 0+1x30 }
      - { series: 'wharfie_attempts_total{namespace="n", worker="bad", outcome="failed"}', values: 0+1x30 }
      - { series: 'wharfie_attempts_total{namespace="n", worker="good", outcome="done"}', values: 0+20x30 }
      - { series: 'wharfie_attempts_total{namespace="n", worker="good", outcome="failed"}', values: 0+1x30 }
      - { series: 'wharfie_jobs_ended_total{namespace="n", queue="new", outcome="dead"}', values: 0x20 1x10 }
      - { series: 'wharfie_jobs_ended_total{namespace="n", queue="old", outcome="dead"}', values: 7x30 }
    promql_expr_test:
      - expr: count by (alertname, worker, queue) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="WharfieAttemptsFailing", worker="bad"}', value: 1 }
          - { labels: '{alertname="WharfieJobsDying", queue="new"}', value: 1 }
