package audit

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	json "github.com/goccy/go-json"

	"github.com/ratchet/ratchet/internal/store"
)

const heartbeatPart = "sync"

// build is what an instance says of itself in its heartbeat. The first release says nothing.
type build struct {
	// ID tells the program's code and declarations from another version's.
	ID string `json:"id"`
	// Destinations is nil until the instance knows all of its sinks' targets.
	Destinations []string `json:"destinations"`
}

// fleet is the live instances.
type fleet struct {
	// signature changes with their builds or targets. It is empty while any of those is not known.
	signature    string
	destinations []string
	mixed        bool
	// deployed is when the last of them started, and newest lists those of its build.
	deployed time.Time
	newest   []string
}

// codeID is the commit, which builds for different machines share, or else a hash of the executable.
var codeID = sync.OnceValue(func() string {
	settings := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			settings[setting.Key] = setting.Value
		}
	}
	if settings["vcs.modified"] == "false" {
		return settings["vcs.revision"]
	}
	hash := xxhash.New()
	if path, err := os.Executable(); err == nil {
		if file, err := os.Open(path); err == nil {
			defer file.Close()
			_, _ = io.Copy(hash, file) // if it cannot be read, the declarations alone tell builds apart
		}
	}
	return fmt.Sprintf("%x", hash.Sum64())
})

func (a *Auditor) describeBuild() []byte {
	declared := []string{codeID()}
	for _, kind := range a.syncer.Kinds() {
		declared = append(declared, kind.Name, kind.Prefix)
	}
	for _, d := range a.engine.Dependencies() {
		declared = append(declared, d.Name)
	}
	b := build{ID: fmt.Sprintf("%x", xxhash.Sum64String(strings.Join(declared, "\n")))}
	if destinations, complete := a.syncer.Destinations(); complete {
		b.Destinations = append([]string{}, destinations...)
	}
	return store.Encode(b)
}

func (a *Auditor) readFleet(ctx context.Context) (f fleet, _ error) {
	instances, err := a.engine.Instances(ctx)
	if err != nil {
		return f, err
	}
	builds, known, newest := map[string]string{}, true, ""
	var signatures []string
	for _, instance := range instances {
		if len(instance.Follows) == 0 {
			continue // it syncs nothing
		}
		var b build
		if json.Unmarshal(instance.Parts[heartbeatPart], &b) == nil && b.Destinations == nil {
			known = false
		}
		builds[instance.ID], f.destinations = b.ID, append(f.destinations, b.Destinations...)
		signatures = append(signatures, b.ID+" "+strings.Join(b.Destinations, " "))
		if instance.Started.After(f.deployed) && b.ID != "" {
			f.deployed, newest = instance.Started, b.ID
		}
	}
	for instance, id := range builds {
		if id == newest {
			f.newest = append(f.newest, instance)
		} else {
			f.mixed = true
		}
	}
	if !known || len(f.newest) == 0 {
		f.destinations = nil
		return f, nil
	}
	slices.Sort(signatures)
	f.signature = fmt.Sprintf("%x", xxhash.Sum64String(strings.Join(slices.Compact(signatures), "\n")))
	return f, nil
}
