// Package ratchet keeps search indexes, access-control stores and read models in step with a stream of
// changes on NATS JetStream. A record only moves forward, and nothing is dropped.
//
// Make an [Engine], declare to it what to keep in step, and run it on as many instances as you like.
//
//   - [Sync] follows the records of a KV bucket and sends them on. A type is a struct, an [Entity] and one pure
//     function; order, retries, deletes, logs and metrics are the engine's. [SyncParent] and [SyncChildren] relate types.
//   - Package source/postgres fills that bucket from tables, and sink/opensearch and sink/openfga write to those stores.
//   - Package view builds read models from events, with a version on each field.
//   - Package inbox runs a workflow of durable steps for each event.
//
// Package service makes a whole main of them, ops explains and repairs them, and ratchettest tests them.
package ratchet
