# Cases for `promtool test rules`. Each lists all the alerts that fire, so it also shows that no other does.
rule_files: [../helm/voting-api/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy program, with a restart and a short outage
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x300}
      - {series: 'ratchet_ready{job="shop", program="shop", instance="a"}', values: 1x10 0x2 1x280}
      - {series: 'ratchet_neighbour_up{job="shop", program="shop", instance="a", neighbour="index"}', values: 1x10 0x2 1x280}
      - {series: 'ratchet_backlog_age_seconds{job="shop", program="shop", instance="a", lane="sync"}', values: 2x300}
      - {series: 'ratchet_dead{job="shop", program="shop", instance="a", type="order"}', values: 0x300}
      - {series: 'ratchet_waiting{job="shop", program="shop", instance="a", type="order"}', values: 5x300}
      - {series: 'ratchet_dropped{job="shop", program="shop", instance="a", stream="S", consumer="c"}', values: 0x300}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 14m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4h

  - name: an instance that never started
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x20}
      - {series: 'ratchet_ready{job="shop", program="shop", instance="a"}', values: 0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetNotReady", alertstate="firing", severity="warning", job="shop", program="shop", instance="a"}'}

  - name: every instance has gone, while another job runs
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x30}
      - {series: 'up{job="shop", instance="a"}', values: 1x5 stale}
      - {series: 'ratchet_ready{job="shop", program="shop", instance="a"}', values: 1x5 stale}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetDown", alertstate="firing", severity="critical", job="shop"}'}

  - name: no instance was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetDown", alertstate="firing", severity="critical"}'}

  - name: a neighbour is down for one instance
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x20}
      - {series: 'ratchet_neighbour_up{job="shop", program="shop", instance="a", neighbour="index"}', values: 1x20}
      - {series: 'ratchet_neighbour_up{job="shop", program="shop", instance="b", neighbour="index"}', values: 0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetNeighbourDown", alertstate="firing", severity="critical", job="shop", program="shop", neighbour="index"}'}

  - name: one of two programs in a process is behind
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x30}
      - {series: 'ratchet_backlog_age_seconds{job="shop", program="shop", instance="a", lane="sync"}', values: 0x30}
      - {series: 'ratchet_backlog_age_seconds{job="shop", program="bank", instance="a", lane="sync"}', values: 0+60x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 17m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetBacklogOld", alertstate="firing", severity="warning", job="shop", program="bank", lane="sync"}'}

  - name: a tenth of the changes are slow
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x30}
      - {series: 'ratchet_latency_seconds_bucket{job="shop", program="shop", instance="a", type="order", le="15"}', values: 0+90x30}
      - {series: 'ratchet_latency_seconds_bucket{job="shop", program="shop", instance="a", type="order", le="60"}', values: 0+90x30}
      - {series: 'ratchet_latency_seconds_bucket{job="shop", program="shop", instance="a", type="order", le="300"}', values: 0+100x30}
      - {series: 'ratchet_latency_seconds_bucket{job="shop", program="shop", instance="a", type="order", le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetSlow", alertstate="firing", severity="warning", job="shop", program="shop", type="order"}'}

  - name: two instances report one dead letter
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x20}
      - {series: 'ratchet_dead{job="shop", program="shop", instance="a", type="order"}', values: 1x20}
      - {series: 'ratchet_dead{job="shop", program="shop", instance="b", type="order"}', values: 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 14m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetDeadLetters", alertstate="firing", severity="warning", job="shop", program="shop", type="order"}'}

  - name: ever more records wait
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x300}
      - {series: 'ratchet_waiting{job="shop", program="shop", instance="a", type="order"}', values: 0+1x300}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4h
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetWaitingGrows", alertstate="firing", severity="warning", job="shop", program="shop", type="order"}'}

  - name: events were dropped, and later that was accepted
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x20}
      - {series: 'ratchet_dropped{job="shop", program="shop", instance="a", stream="S", consumer="c"}', values: 0x4 50x4 0x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetEventsDropped", alertstate="firing", severity="critical", job="shop", program="shop", stream="S", consumer="c"}'}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m

  - name: a sink stays behind
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x200}
      - {series: 'ratchet_owed{job="shop", program="shop", instance="a", sink="index"}', values: 9x10 0 1x60}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetSinkBehind", alertstate="firing", severity="warning", job="shop", program="shop", sink="index"}'}

  - name: records vanish
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x200}
      - {series: 'ratchet_vanished{job="shop", program="shop", instance="a"}', values: 0x10 3051x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetVanished", alertstate="firing", severity="critical", job="shop", program="shop"}'}

  - name: the audit does not end a pass
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x200}
      - {series: 'ratchet_audit_age_seconds{job="shop", program="shop", instance="a"}', values: 170000+60x200}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 90m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2h
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetAuditOverdue", alertstate="firing", severity="warning", job="shop", program="shop"}'}

  - name: the audit mends something
    interval: 1m
    input_series:
      - {series: 'up{job="shop", instance="a"}', values: 1x200}
      - {series: 'ratchet_audit_mended{job="shop", program="shop", instance="a"}', values: 7x90 9x90}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 80m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 100m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RatchetAuditMended", alertstate="firing", severity="info", job="shop", program="shop"}'}
