// Package docs_test keeps the documentation in step with the code.
package docs_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
	link := regexp.MustCompile(`\]\(([^):#\s]*)(#[^)]*)?\)`)
	for path, page := range read(t, "../*.md", "*.md") {
		for _, found := range link.FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(found[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which is not there", path, found[1])
			} else if found[2] != "" && !slices.Contains(anchors(read(t, target)[target]), found[2]) {
				t.Errorf("%s links to %s%s, which is no heading", path, found[1], found[2])
			}
		}
	}
}

var punctuation = regexp.MustCompile(`[^\w -]`)

// anchors returns a page's headings as GitHub links to them.
func anchors(page string) (all []string) {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "#") {
			words := strings.Fields(punctuation.ReplaceAllString(strings.ToLower(line), ""))
			all = append(all, "#"+strings.Join(words, "-"))
		}
	}
	return all
}
