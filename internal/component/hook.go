package component

import "context"

// ModelKey starts the key of a model in its view's queue. A request for that key runs the view's hook.
const ModelKey = "model:"

type versionKey struct{}

// WithVersion tells a view's hook which stored version it is called for. A deleted model has one too.
func WithVersion(ctx context.Context, version uint64) context.Context {
	return context.WithValue(ctx, versionKey{}, version)
}

// Version returns what WithVersion set, or 0.
func Version(ctx context.Context) uint64 {
	version, _ := ctx.Value(versionKey{}).(uint64)
	return version
}
