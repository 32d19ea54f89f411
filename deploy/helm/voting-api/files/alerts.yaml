# Prometheus rules for every Ratchet program that is scraped. To narrow them to one, replace the job matcher.
# docs/operations.md says what to do about each alert.
# Every instance reports the shared backlog and counts, so they are combined with max and not sum.
groups:
  - name: ratchet
    rules:
      - alert: RatchetDown
        expr: >-
          (max by (namespace, job) (max_over_time(ratchet_ready{job=~".+"}[7d])) unless on (namespace, job) up{job=~".+"} == 1)
          or on () absent(up{job=~".+"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.job }} answers."
          description: Changes are kept, but none reaches a sink. Check the pods and their logs.

      - alert: RatchetNotReady
        expr: ratchet_ready{job=~".+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} is not ready."
          description: Its /readyz and `status` say why.

      - alert: RatchetNeighbourDown
        expr: min by (namespace, job, program, neighbour) (avg_over_time(ratchet_neighbour_up{job=~".+"}[2m])) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.neighbour }} does not answer."
          description: Only what needs it waits, and nothing is lost. Bring it back, and work resumes unaided.

      - alert: RatchetBacklogOld
        expr: max by (namespace, job, program, lane) (ratchet_backlog_age_seconds{job=~".+"}) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The oldest change in {{ $labels.lane }} has waited {{ $value | humanizeDuration }}."
          description: Run `status`. This is expected during a first backfill.

      - alert: RatchetSlow
        expr: histogram_quantile(0.95, sum by (namespace, job, program, type, le) (rate(ratchet_latency_seconds_bucket{job=~".+"}[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One {{ $labels.type }} in twenty takes over 30 s from its write to its confirmation."
          description: Look for the neighbour with the smallest ratchet_neighbour_window.

      - alert: RatchetDeadLetters
        expr: max by (namespace, job, program, type) (ratchet_dead{job=~".+"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} dead letters of type {{ $labels.type }}."
          description: Run `dead list`, then correct the records at their source, or discard the letters.

      - alert: RatchetWaitingGrows
        expr: >-
          max by (namespace, job, program, type) (min_over_time(ratchet_waiting{job=~".+"}[1h]))
          > max by (namespace, job, program, type) (max_over_time(ratchet_waiting{job=~".+"}[1h] offset 2h))
        labels: {severity: warning}
        annotations:
          summary: "More {{ $labels.type }} records have waited throughout the last hour than before."
          description: Run `waiting` to see what they wait for.

      - alert: RatchetEventsDropped
        expr: max by (namespace, job, program, stream, consumer) (ratchet_dropped{job=~".+"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} dropped up to {{ $value }} events before {{ $labels.consumer }} read them."
          description: Raise the stream's limits, have the publisher send the events again, then run `dropped accept`.

      # By the count, since each retry makes a record's age start again.
      - alert: RatchetSinkBehind
        expr: max by (namespace, job, program, sink) (ratchet_owed{job=~".+"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sink }} has been behind for 15 minutes, and is owed {{ $value }} records."
          description: Run `status` to see whether it is down, slow, or refuses some. Nothing is lost, and the other sinks go on.

      - alert: RatchetVanished
        expr: max by (namespace, job, program) (ratchet_vanished{job=~".+"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} records have vanished, and their removal waits for you."
          description: Run `vanished list`. Then restore the records, or run `vanished confirm`.

      - alert: RatchetAuditOverdue
        expr: min by (namespace, job, program) (ratchet_audit_age_seconds{job=~".+"}) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The audit has not ended a pass for {{ $value | humanizeDuration }}."
          description: Run `status` to see how far this pass is. Whatever was missed stays wrong until it ends.

      - alert: RatchetAuditMended
        expr: >-
          max by (namespace, job, program) (ratchet_audit_mended{job=~".+"})
          > max by (namespace, job, program) (ratchet_audit_mended{job=~".+"} offset 1h)
        labels: {severity: info}
        annotations:
          summary: The audit has mended records in the last hour.
          description: That is expected after a deploy that changes what is sent. Otherwise `status` and the log point to the cause.
