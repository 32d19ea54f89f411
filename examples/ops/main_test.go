package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ratchet/ratchet/ratchettest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"shop": main}) }

func TestAllThreeAreMounted(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := ratchettest.NewServer(t)
	_, err := server.Bucket("shop", 1).PutString(t.Context(), "product.tea", `{"name":"Tea","cents":450}`)
	must(err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	must(free.Close())
	t.Setenv("NATS_URL", server.URL())
	t.Setenv("PORT", fmt.Sprint(free.Addr().(*net.TCPAddr).Port))

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(err)
	defer log.Close()
	service := exec.CommandContext(t.Context(), "shop")
	service.Stdout = log
	must(service.Start())
	t.Cleanup(func() { _ = service.Wait() })

	answers := func(url string) bool {
		response, err := http.Get(url)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	ratchettest.Until(t, "it is ready", func() bool { return answers("http://" + free.Addr().String() + "/readyz") })
	ratchettest.Until(t, "it has metrics", func() bool { return answers("http://" + free.Addr().String() + "/metrics") })
	ratchettest.Until(t, "the console answers", func() bool {
		printed, _ := os.ReadFile(log.Name())
		return answers(regexp.MustCompile(`http://[\d.:]+`).FindString(string(printed)))
	})
	ratchettest.Until(t, "explain finds the product", func() bool {
		out, _ := exec.CommandContext(t.Context(), "shop", "explain", "product:tea", "--json").Output()
		return strings.Contains(string(out), `"state":"live"`)
	})
}
