# shellcheck shell=bash
# PgBouncer in transaction mode, for the tests of view/postgres. It leads to the server of postgres.sh.
PATH=$PATH:/usr/sbin
apt_install pgbouncer pgbouncer
pgbouncer_dir=$(data_dir pgbouncer)
# Few server connections, taken in turn, so that a client's transactions land on different ones.
cat >"$pgbouncer_dir/pgbouncer.ini" <<INI
[databases]
postgres = host=127.0.0.1 port=27432 user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = 27632
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
INI
serve pgbouncer "${unprivileged[@]}" pgbouncer "$pgbouncer_dir/pgbouncer.ini"
await pgbouncer bash -c ': </dev/tcp/127.0.0.1/27632'
export TEST_PGBOUNCER_URL=postgres://postgres@127.0.0.1:27632/postgres
