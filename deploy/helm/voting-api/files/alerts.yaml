# Prometheus rules. docs/operations.md says what to do about each alert.
# Every instance reports the shared backlog and counts, so they are combined with max and not sum.
groups:
  - name: voting-api
    rules:
      - alert: VotingApiDown
        expr: absent(up{job="voting-api"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No instance of voting-api answers.
          description: Changes are kept, but none reaches search or access control. Check the pods and their logs.

      - alert: VotingApiNotReady
        expr: ratchet_ready{job="voting-api"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          description: Its /readyz and `voting-api status` say why.

      - alert: VotingApiNeighbourDown
        expr: min by (namespace, neighbour) (avg_over_time(ratchet_neighbour_up{job="voting-api"}[2m])) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.neighbour }} does not answer."
          description: Intake is paused and nothing is lost. Bring the neighbour back, and work resumes unaided.

      - alert: VotingApiBacklogOld
        expr: max by (namespace, lane) (ratchet_backlog_age_seconds{job="voting-api"}) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The oldest change in {{ $labels.lane }} has waited {{ $value | humanizeDuration }}."
          description: Run `voting-api status`. This is expected during a first backfill.

      - alert: VotingApiSlow
        expr: histogram_quantile(0.95, sum by (namespace, type, le) (rate(ratchet_latency_seconds_bucket{job="voting-api"}[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One {{ $labels.type }} in twenty takes over 30 s from its write to its confirmation."
          description: Look for the neighbour with the smallest ratchet_neighbour_window.

      - alert: VotingApiDeadLetters
        expr: max by (namespace, type) (ratchet_dead{job="voting-api"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} dead letters of type {{ $labels.type }}."
          description: Run `voting-api dead list`, then correct the records at their source, or discard the letters.

      - alert: VotingApiWaitingGrows
        expr: >-
          max by (namespace, type) (min_over_time(ratchet_waiting{job="voting-api"}[1h]))
          > max by (namespace, type) (max_over_time(ratchet_waiting{job="voting-api"}[1h] offset 2h))
        labels: {severity: warning}
        annotations:
          summary: "More {{ $labels.type }} records have waited throughout the last hour than before."
          description: Run `voting-api waiting` to see which poll, project or neighbour they wait for.
