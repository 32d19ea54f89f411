// Package race lets tests allow for the race detector, under which an embedded server is about ten times slower.
package race
