rule_files: [../alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ratchet_postgres_lag_seconds{job="shop", instance="a"}', values: 2x10 600x10}
      - {series: 'ratchet_postgres_lag_seconds{job="shop", instance="b"}', values: 2x10 600x10}
      - {series: 'ratchet_postgres_wal_held_bytes{job="shop"}', values: 1073741824x10 6442450944x10}
      - {series: 'ratchet_postgres_stuck{job="shop"}', values: 0x5 1 0x3 1x10}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: RatchetPostgresBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: shop is 10m 0s behind its database.
              description: Run `status`. Changes are kept in the WAL meanwhile.
      - alertname: RatchetPostgresHoldsWAL
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: The slot of shop holds 6GiB of WAL.
              description: It can fill the database's disk. End long transactions and get the source running, or run `postgres remove`.
      - alertname: RatchetPostgresTableStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: "shop: a table is not mirrored, or the removal of most of its rows is held."
              description: Run `status`, which names the table and the cure.
