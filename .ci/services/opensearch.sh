# shellcheck shell=bash
# OpenSearch. The test that kills one starts its own, with TEST_OPENSEARCH_COMMAND.
conda_install opensearch

export CI_CACHE TEST_OPENSEARCH_COMMAND=$PWD/.ci/opensearch TEST_OPENSEARCH_URL=http://127.0.0.1:27920
serve opensearch "$TEST_OPENSEARCH_COMMAND" "$(data_dir opensearch)" 27920
await opensearch curl -fsS "$TEST_OPENSEARCH_URL/_cluster/health?wait_for_status=yellow"
