# Prometheus rules for every program that has a PostgreSQL source. docs/postgres.md says what to do about each.
groups:
  - name: ratchet-postgres
    rules:
      - alert: RatchetPostgresBehind
        expr: max by (namespace, job, program) (ratchet_postgres_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanizeDuration }} behind its database."
          description: Run `status`. Changes are kept in the WAL meanwhile.

      - alert: RatchetPostgresHoldsWAL
        expr: max by (namespace, job, program) (ratchet_postgres_wal_held_bytes) > 5 * 2^30
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.job }} holds {{ $value | humanize1024 }}B of WAL."
          description: It can fill the database's disk. End long transactions and get the source running, or run `postgres remove`.

      - alert: RatchetPostgresTableStuck
        expr: max by (namespace, job, program) (ratchet_postgres_stuck) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a table is not mirrored, or the removal of most of its rows is held."
          description: Run `status`, which names the table and the cure.
