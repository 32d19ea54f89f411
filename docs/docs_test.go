// Package docs_test keeps the documentation in step with the code.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("%s matches nothing (%v)", pattern, err)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[path] = string(data)
		}
	}
	return texts
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// The examples have tests, so a snippet that stands in one of them is compiled and run.
func TestSnippetsComeFromCodeThatRuns(t *testing.T) {
	var code strings.Builder
	for _, source := range read(t, "../examples/*/*.go", "../example_test.go", "../*/example_test.go") {
		code.WriteString(squeeze(source))
	}
	snippet := regexp.MustCompile("(?s)```go\n(.*?)```")
	for path, page := range read(t, "../README.md", "tutorial.md", "relations.md", "shop.md", "service.md") {
		snippets := snippet.FindAllStringSubmatch(page, -1)
		if len(snippets) < 3 && path != "service.md" {
			t.Errorf("%s has only %d snippets", path, len(snippets))
		}
		for _, found := range snippets {
			if !strings.Contains(code.String(), squeeze(found[1])) {
				t.Errorf("%s has a snippet that is in no example:\n%s", path, found[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):# ]+)(#[^)]*)?\)`)
	for path, page := range read(t, "../*.md", "*.md") {
		for _, found := range link.FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), found[1])); err != nil {
				t.Errorf("%s links to %s, which is not there", path, found[1])
			}
		}
	}
}
