apiVersion: v2
name: voting-api
description: Syncs polls, responses and results from a NATS KV bucket to the LFX indexer and fga-sync
type: application
version: 0.1.0
appVersion: v0.1.0
