// Package ratchet keeps search indexes, access-control stores and read models in step with a stream of
// changes on NATS JetStream. A record only moves forward, and nothing is dropped.
//
// Make an [Engine], declare to it what to keep in step, and run it on as many instances as you like.
//
//   - [Sync] follows the records of a KV bucket and sends them on. A type is a struct, an [Entity] and one pure
//     function; order, retries, deletes, parents, logs and metrics are the engine's.
//   - Package view builds read models from events, with a version on each field.
//   - Package inbox stores complex events at once and works on them later, in durable steps.
//
// Package ops explains and repairs any of them, and package ratchettest tests them.
package ratchet
