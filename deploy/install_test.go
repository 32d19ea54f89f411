package deploy

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const (
	modulePath = "github.com/ratchet/ratchet"
	version    = "v0.1.0"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func skipOutsideCI(t *testing.T, how string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(how)
	}
	t.Skip(how)
}

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &problems)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data, 0o644))
}

// release copies the working tree into a new repository, and tags it.
func release(t *testing.T) (repo string) {
	repo = t.TempDir()
	for name := range strings.SplitSeq(run(t, "..", nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if data, err := os.ReadFile(filepath.Join("..", name)); err == nil {
			write(t, filepath.Join(repo, name), data)
		}
	}
	for _, command := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.org commit -m release", "tag " + version} {
		run(t, repo, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, strings.Fields("git "+command)...)
	}
	return repo
}

// publish lays the repository out as a module proxy does, and returns the proxy's URL.
func publish(t *testing.T, repo string) string {
	proxy := t.TempDir()
	var archive bytes.Buffer
	must(t, zip.CreateFromVCS(&archive, module.Version{Path: modulePath, Version: version}, repo, version, ""))
	goMod, err := os.ReadFile(filepath.Join(repo, "go.mod"))
	must(t, err)
	for name, data := range map[string][]byte{
		"list": []byte(version), version + ".info": []byte(`{"Version":"` + version + `"}`), version + ".mod": goMod, version + ".zip": archive.Bytes(),
	} {
		write(t, filepath.Join(proxy, modulePath, "@v", name), data)
	}
	return "file://" + proxy
}

func TestGoInstall(t *testing.T) {
	if os.Getenv("CI") != "true" && os.Getenv("RATCHET_TEST_INSTALL") == "" {
		t.Skip("this builds every dependency anew; set RATCHET_TEST_INSTALL=1 to run it")
	}
	repo := release(t)
	run(t, repo, nil, "go", "mod", "download")
	dependencies := "file://" + filepath.Join(run(t, repo, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	goTool := filepath.Join(run(t, repo, nil, "go", "env", "GOROOT"), "bin", "go")

	for name, source := range map[string][]string{
		"from a module zip": {"GONOPROXY=none", "GOPROXY=" + publish(t, repo) + "," + dependencies},
		"from a git URL": {
			"GONOPROXY=" + filepath.Dir(modulePath), "GOPROXY=" + dependencies, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
		},
	} {
		t.Run(name, func(t *testing.T) {
			bin := t.TempDir()
			// A module cache of its own keeps this made-up version out of the real one.
			env := append([]string{"GOBIN=" + bin, "GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOTOOLCHAIN=local"}, source...)
			run(t, bin, env, goTool, "install", modulePath+"/cmd/voting-api@"+version)
			binary := filepath.Join(bin, "voting-api")
			if got := run(t, bin, nil, binary, "version"); !strings.HasPrefix(got, "voting-api "+version+" ") {
				t.Errorf("version prints %q", got)
			}
			expectDevToSync(t, func(dev *os.Process) error { return dev.Signal(os.Interrupt) }, binary)
		})
	}
}

// expectDevToSync runs command with the arguments of dev, and has interrupt end it once it is in sync.
func expectDevToSync(t *testing.T, interrupt func(*os.Process) error, command ...string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dev := exec.CommandContext(ctx, command[0], append(command[1:], "dev", "--nats-port=0")...)
	dev.Dir, dev.Stderr = t.TempDir(), os.Stderr
	out, err := dev.StdoutPipe()
	must(t, err)
	must(t, dev.Start())
	synced := false
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if !synced && strings.Contains(lines.Text(), "The election is in sync") {
			synced = true
			must(t, interrupt(dev.Process))
		}
	}
	if err := dev.Wait(); err != nil || !synced {
		t.Errorf("dev ended with %v; synced: %t", err, synced)
	}
}

func TestTheLibraryLinksNoServerDriverOrConsole(t *testing.T) {
	root, err := filepath.Abs("..")
	must(t, err)
	user := t.TempDir()
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(root, name))
		must(t, err)
		write(t, filepath.Join(user, name), data)
	}
	run(t, user, nil, "go", "mod", "edit", "-module=example.org/user", "-require="+modulePath+"@"+version, "-replace="+modulePath+"="+root)
	program := "package main\n"
	for _, pkg := range []string{"", "/view", "/view/natskv", "/inbox"} {
		program += `import _ "` + modulePath + pkg + "\"\n"
	}
	write(t, filepath.Join(user, "main.go"), []byte(program+"func main() {}\n"))

	offline := []string{"GOPROXY=off", "GOWORK=off"}
	run(t, user, offline, "go", "build", "-buildvcs=false", "-o", os.DevNull, ".")
	linked := run(t, user, offline, "go", "list", "-buildvcs=false", "-deps", ".")
	if !strings.Contains(linked, "nats.go/jetstream") {
		t.Fatalf("the NATS client is not among the packages:\n%s", linked)
	}
	for _, unwanted := range []string{
		"nats-server", "jackc/pgx", "mongo-driver", "html/template", "alecthomas/kong", "chromedp",
		modulePath + "/ops", modulePath + "/lfx", modulePath + "/voting", modulePath + "/ratchettest",
	} {
		if strings.Contains(linked, unwanted) {
			t.Errorf("the library links %s", unwanted)
		}
	}
}
