# shellcheck shell=bash
# A MongoDB server for the tests of view/mongo.
conda_install mongodb
serve mongo "${unprivileged[@]}" mongod --dbpath "$(data_dir mongo)" --bind_ip 127.0.0.1 --port 27117 --nounixsocket --wiredTigerCacheSizeGB 0.5
await mongo bash -c ': </dev/tcp/127.0.0.1/27117'
export TEST_MONGO_URL=mongodb://127.0.0.1:27117
