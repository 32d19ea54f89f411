// Package opensearch keeps an OpenSearch index in step with synced entities and views.
//
// Declare an alias and its mapping with [New]. Then call [Index.Put] in an entity's Build, or give a view a [Hook].
// Writes go in bulks with external versions, so a late one changes nothing. When the mapping changes, or the index is lost,
// a new one is filled. The commands status and verify cover the index with no more code.
package opensearch
