# shellcheck shell=bash
# OpenSearch, for verify's test. It refuses to run as root.
conda_install opensearch

opensearch_dir=$(data_dir opensearch)
mkdir -p "$opensearch_dir"/{config,tmp}
opensearch_home=$CI_CACHE/opensearch/libexec/opensearch
mkdir -p "$opensearch_home/plugins"
cp "$opensearch_home/config/log4j2.properties" "$opensearch_dir/config/"
# The stock options write a GC log into the installation, which is read-only to this user.
grep -v -e 'logs/' -e HeapDump "$opensearch_home/config/jvm.options" >"$opensearch_dir/config/jvm.options"
cat >"$opensearch_dir/config/opensearch.yml" <<YAML
discovery.type: single-node
network.host: 127.0.0.1
http.port: 27920
transport.port: 27930
path.data: $opensearch_dir/data
path.logs: $opensearch_dir/logs
cluster.routing.allocation.disk.threshold_enabled: false
YAML
chmod -R a+rwX "$opensearch_dir"

serve opensearch "${unprivileged[@]}" env OPENSEARCH_JAVA_HOME="$CI_CACHE/opensearch/lib/jvm" \
	OPENSEARCH_PATH_CONF="$opensearch_dir/config" OPENSEARCH_TMPDIR="$opensearch_dir/tmp" \
	OPENSEARCH_JAVA_OPTS="-Xms384m -Xmx384m -XX:TieredStopAtLevel=1" "$opensearch_home/bin/opensearch"
export TEST_OPENSEARCH_URL=http://127.0.0.1:27920
await opensearch curl -fsS "$TEST_OPENSEARCH_URL/_cluster/health?wait_for_status=yellow"
