package cli_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ratchet/ratchet/ops"
	"github.com/ratchet/ratchet/ops/cli"
	"github.com/ratchet/ratchet/ops/internal/shoptest"
	"github.com/ratchet/ratchet/ratchettest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"shop": shopMain}) }

// shopMain is the shop's binary, which has only the commands.
func shopMain() {
	var js jetstream.JetStream
	os.Exit(cli.Run(os.Args[1:], cli.Env{
		Open: func(context.Context) (*ops.API, error) {
			conn, err := nats.Connect(os.Getenv("NATS_URL"))
			if err != nil {
				return nil, err
			}
			if js, err = jetstream.New(conn); err != nil {
				return nil, err
			}
			engine, err := shoptest.Declare(js, &shoptest.Shop{})
			return ops.New(engine), err
		},
		Stores: func() ([]ops.Store, error) {
			index, err := js.KeyValue(context.Background(), "index")
			return []ops.Store{shoptest.Index{KeyValue: index}}, err
		},
	}))
}

func TestScripts(t *testing.T) {
	scripts, err := os.ReadDir("testdata")
	if err != nil {
		t.Fatal(err)
	}
	for _, script := range scripts {
		t.Run(script.Name(), func(t *testing.T) {
			t.Parallel()
			shop := shoptest.New(t)
			testscript.Run(t, testscript.Params{
				Files: []string{"testdata/" + script.Name()}, Cmds: commands(t, shop), RequireExplicitExec: true,
				Setup: func(env *testscript.Env) error {
					env.Setenv("NATS_URL", shop.Server.URL())
					env.Setenv("GORACE", "atexit_sleep_ms=0")
					return nil
				},
			})
		})
	}
}

// commands are what a script can do to the shop. In a value, \e stands for ESC,
// \c for the C1 control CSI, and %d for the number that repeat is at.
func commands(t *testing.T, shop *shoptest.Shop) map[string]func(*testscript.TestScript, bool, []string) {
	type script = *testscript.TestScript
	controls := strings.NewReplacer(`\e`, "\x1b", `\c`, "\u009b")
	number := func(ts script, text string) uint64 {
		n, err := strconv.ParseUint(text, 10, 64)
		ts.Check(err)
		return n
	}
	all := map[string]func(script, bool, []string){
		"start":   func(script, bool, []string) { shop.Start() },
		"halt":    func(script, bool, []string) { shop.Stop() },
		"fault":   func(_ script, off bool, args []string) { shop.SetFault(args[0], !off) },
		"put":     func(_ script, _ bool, args []string) { shop.Put(controls.Replace(args[0]), controls.Replace(args[1])) },
		"del":     func(ts script, _ bool, args []string) { ts.Check(shop.Source.Delete(t.Context(), args[0])) },
		"publish": func(_ script, _ bool, args []string) { shop.Publish(args[0], args[1]) },
		"indexed": func(_ script, _ bool, args []string) { shop.Await(args[0], args[1]) },
		"settle":  func(ts script, _ bool, args []string) { shop.Settle(number(ts, args[0]), number(ts, args[1])) },
		// until PATTERN ARGS... runs shop until it prints the pattern.
		"until": func(ts script, _ bool, args []string) {
			ratchettest.Eventually(t, func() error {
				_ = ts.Exec("shop", args[1:]...)
				if out := ts.ReadFile("stdout"); !regexp.MustCompile("(?m)" + args[0]).MatchString(out) {
					return fmt.Errorf("shop %s printed no %q:\n%s%s", args[1:], args[0], out, ts.ReadFile("stderr"))
				}
				return nil
			})
		},
		// serves FILE TEXT waits until the URL that is written to the file serves the text.
		"serves": func(ts script, _ bool, args []string) {
			ratchettest.Until(t, "the console serves "+args[1], func() bool {
				printed, _ := os.ReadFile(ts.MkAbs(args[0]))
				response, err := http.Get(regexp.MustCompile(`http://[\d.:]+`).FindString(string(printed)))
				if err != nil {
					return false
				}
				defer response.Body.Close()
				page, _ := io.ReadAll(response.Body)
				return strings.Contains(string(page), args[1])
			})
		},
		// ever DOCUMENT checks whether the index has held it at any time.
		"ever": func(ts script, never bool, args []string) {
			if shop.Sent(args[0]) > 0 == never {
				ts.Fatalf("%q was sent %d times", args[0], shop.Sent(args[0]))
			}
		},
		// exits STATUS ARGS... runs shop, and checks its exit status.
		"exits": func(ts script, _ bool, args []string) {
			if err := ts.Exec("shop", args[1:]...); fmt.Sprint(err) != "exit status "+args[0] {
				ts.Fatalf("got %v, want exit status %s", err, args[0])
			}
		},
		// capture NAME PATTERN sets a variable to the pattern's group in the last output.
		"capture": func(ts script, _ bool, args []string) {
			match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
			if match == nil {
				ts.Fatalf("no match for %q", args[1])
			}
			ts.Setenv(args[0], match[1])
		},
	}
	all["repeat"] = func(ts script, _ bool, args []string) {
		for i := range number(ts, args[0]) {
			numbered := strings.ReplaceAll(strings.Join(args[2:], "\n"), "%d", fmt.Sprint(i+1))
			all[args[1]](ts, false, strings.Split(numbered, "\n"))
		}
	}
	return all
}
