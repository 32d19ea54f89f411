// Package proof holds only tests. They run engines through the public API against real servers, under faults,
// and check the promises in docs/guarantees.md. The domain is a library's catalogue: shelves, the books on
// them, and a directory of publishers.
package proof
