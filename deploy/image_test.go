package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// builder is buildah with a store of its own, set up to need neither a daemon nor a registry.
type builder struct {
	t       *testing.T
	asRoot  []string
	command []string
}

func newBuilder(t *testing.T) builder {
	command := strings.Fields(os.Getenv("RATCHET_TEST_BUILDAH"))
	if len(command) == 0 {
		skipOutsideCI(t, `set RATCHET_TEST_BUILDAH to "buildah" as root, or "sudo buildah", to build the image`)
	}
	// Not t.TempDir, which the image's user could not enter.
	dir, err := os.MkdirTemp("", "ratchet-image-")
	must(t, err)
	must(t, os.Chmod(dir, 0o755))
	b := builder{t: t, asRoot: slices.Clone(command[:len(command)-1])}
	b.command = slices.Clip(append(command, "--storage-driver=vfs", "--root="+filepath.Join(dir, "store"), "--runroot="+filepath.Join(dir, "run")))
	t.Cleanup(func() {
		remove := slices.Concat(b.asRoot, []string{"rm", "-rf", dir})
		must(t, exec.Command(remove[0], remove[1:]...).Run())
	})
	return b
}

func (b builder) run(args ...string) string {
	b.t.Helper()
	return run(b.t, "", nil, append(b.command, args...)...)
}

// goImage makes what the Dockerfile needs of the golang image, from this machine's Go and shell.
func (b builder) goImage() string {
	container := b.run("from", "scratch")
	b.run("copy", container, run(b.t, "", nil, "go", "env", "GOROOT"), "/usr/local/go")
	files := []string{"/bin/sh", "/bin/mkdir"}
	files = append(files, regexp.MustCompile(`/\S+\.so\S*`).FindAllString(run(b.t, "", nil, "ldd", files[0], files[1]), -1)...)
	for _, file := range append(files, "/etc/ssl/certs/ca-certificates.crt") {
		target, err := filepath.EvalSymlinks(file)
		must(b.t, err)
		b.run("copy", container, target, file)
	}
	b.run("copy", container, b.t.TempDir(), "/tmp")
	b.run("config", "--env=PATH=/usr/local/go/bin:/bin", "--env=GOPROXY=off", "--env=GOMODCACHE=/modules", "--env=GOCACHE=/cache", container)
	b.run("commit", "--rm", "--disable-compression", container, "localhost/go")
	return "localhost/go"
}

func TestTheImageRunsDevAsItsOwnUser(t *testing.T) {
	b, repo := newBuilder(t), release(t)
	run(t, repo, nil, "go", "mod", "download")
	cache := t.TempDir()
	if os.Geteuid() == 0 { // or else root would leave files in a user's cache
		cache = run(t, repo, nil, "go", "env", "GOCACHE")
	} else {
		t.Cleanup(func() { must(t, exec.Command(b.asRoot[0], append(b.asRoot[1:], "rm", "-rf", cache)...).Run()) })
	}
	b.run("build", "--isolation=chroot", "--pull-never", "--file="+filepath.Join(repo, "deploy/Dockerfile"), "--tag=localhost/voting-api",
		"--build-arg=GO_IMAGE="+b.goImage(), "--build-arg=VERSION="+version,
		"--volume="+run(t, repo, nil, "go", "env", "GOMODCACHE")+":/modules:ro", "--volume="+cache+":/cache", repo)

	container := b.run("from", "--pull-never", "localhost/voting-api")
	entrypoint := b.run("inspect", "--format={{index .OCIv1.Config.Entrypoint 0}}", container)
	if got := b.run("run", "--isolation=chroot", container, entrypoint, "version"); !strings.HasPrefix(got, "voting-api "+version+" ") {
		t.Errorf("version prints %q", got)
	}
	expectDevToSync(t, func(buildah *os.Process) error {
		pid := innermost(t, fmt.Sprint(buildah.Pid))
		if user := run(t, "", nil, "ps", "-o", "uid=", "-p", pid); user != "65532" {
			t.Errorf("dev runs as user %s", user)
		}
		run(t, "", nil, slices.Concat(b.asRoot, []string{"kill", "-INT", pid})...)
		return nil
	}, append(b.command, "run", "--isolation=chroot", container, entrypoint)...)
}

// innermost follows a process's children down to the one that buildah has started.
func innermost(t *testing.T, pid string) string {
	children, _ := exec.CommandContext(t.Context(), "pgrep", "-P", pid).Output() // it fails when there are none
	if child, _, found := strings.Cut(string(children), "\n"); found {
		return innermost(t, child)
	}
	return pid
}
