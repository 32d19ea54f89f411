// Package ratchettest is the kit that Ratchet's own tests use: real JetStream servers and clusters on loopback,
// a proxy that crashes, freezes and races a program at a chosen message, sinks that record and misbehave, and
// helpers that disorder events. Everything it starts is stopped when the test ends.
//
// Servers run inside the test process. To test another version, set RATCHET_TEST_NATS_SERVER to the path of a
// nats-server executable.
package ratchettest
