package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the linker, for builds that have no module or VCS information.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("voting-api %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
