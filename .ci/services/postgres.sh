# shellcheck shell=bash
# A PostgreSQL server for the tests of view/postgres.
conda_install postgresql
postgres_dir=$(data_dir postgres)
"${unprivileged[@]}" initdb --pgdata "$postgres_dir/data" --username postgres --auth trust --encoding UTF8 --no-locale --no-sync >/dev/null
serve postgres "${unprivileged[@]}" postgres -D "$postgres_dir/data" -h 127.0.0.1 -p 27432 -k '' -c wal_level=logical -c max_replication_slots=40 -c max_wal_senders=40
await postgres pg_isready --quiet --host 127.0.0.1 --port 27432 --username postgres
export TEST_POSTGRES_URL=postgres://postgres@127.0.0.1:27432/postgres
