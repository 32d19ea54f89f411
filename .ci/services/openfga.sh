# shellcheck shell=bash
# OpenFGA, in memory, for verify's test. The tests of sink/openfga start their own from PATH, on PostgreSQL.
go_install github.com/openfga/openfga/cmd/openfga@v1.23.0

serve openfga openfga run --http-addr 127.0.0.1:27980 --grpc-addr 127.0.0.1:27981 \
	--playground-enabled=false --metrics-enabled=false --log-level warn
export TEST_OPENFGA_URL=http://127.0.0.1:27980
await openfga curl -fsS "$TEST_OPENFGA_URL/healthz"
