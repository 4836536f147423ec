package docstest_test

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// gap stands in a snippet for any number of lines that it leaves out.
const gap = "// ..."

func TestSnippetsAreQuotedFromCompiledCode(t *testing.T) {
	// These show generated code, which the generators' tests compile.
	exempt := []string{"docs/tutorial.md", "docs/generators.md"}
	sources, err := readSources(repository)
	require.NoError(t, err)
	for _, name := range append(manual(t), "README.md") {
		if !slices.Contains(exempt, name) {
			for _, problem := range checkSnippets(t, repository, name, sources) {
				t.Error(problem)
			}
		}
	}
}

func TestASnippetMustStandInOneFileInOrder(t *testing.T) {
	files := fstest.MapFS{
		"a.go":          {Data: []byte("one\n\ttwo\n\nthree\nfour\n")},
		"b.go":          {Data: []byte("five\n")},
		"testdata/c.go": {Data: []byte("six\n")},
	}
	sources, err := readSources(files)
	require.NoError(t, err)
	for snippet, problem := range map[string]string{
		"one\ntwo\nthree":   "",
		"  two\n\n\tthree":  "",
		"one\n// ...\nfour": "",
		"one\nthree":        `page.md:3: a.go has the snippet up to here, but not "three"`,
		"four\n// ...\none": `page.md:4: a.go has the snippet up to here, but not "one"`,
		"one\n// ...\nfive": `page.md:4: a.go has the snippet up to here, but not "five"`,
		"on":                `page.md:2: no Go file has "on"`,
		"six":               `page.md:2: no Go file has "six"`,
	} {
		files["page.md"] = &fstest.MapFile{Data: []byte("  ```go\n" + snippet + "\n  ```\n```sh\nseven\n```\n")}
		assert.Equal(t, problem, strings.Join(checkSnippets(t, files, "page.md", sources), "\n"), snippet)
	}
}

// source is a Go file's lines, without indentation and empty ones.
type source struct {
	name  string
	lines []string
}

// readSources passes over what the go command does.
func readSources(files fs.FS) (sources []source, err error) {
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		ignored := entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")
		if ignored && entry.IsDir() {
			return fs.SkipDir
		}
		if ignored || entry.IsDir() || path.Ext(name) != ".go" {
			return nil
		}
		content, err := fs.ReadFile(files, name)
		s := source{name: name}
		for text := range strings.Lines(string(content)) {
			if text = strings.TrimSpace(text); text != "" {
				s.lines = append(s.lines, text)
			}
		}
		sources = append(sources, s)
		return err
	})
	return sources, err
}

func checkSnippets(t *testing.T, files fs.FS, name string, sources []source) (problems []string) {
	t.Helper()
	p, err := readPage(files, name)
	require.NoError(t, err)
	for _, snippet := range p.snippets {
		most, nearest := 0, ""
		for _, s := range sources {
			if n := quoted(snippet, s.lines); n > most {
				most, nearest = n, s.name
			}
		}
		switch {
		case most == len(snippet):
		case most == 0:
			problems = append(problems, fmt.Sprintf("%s:%d: no Go file has %q", name, snippet[0].number, snippet[0].text))
		default:
			problems = append(problems, fmt.Sprintf("%s:%d: %s has the snippet up to here, but not %q", name, snippet[most].number, nearest, snippet[most].text))
		}
	}
	return problems
}

// quoted returns how many of a snippet's first lines stand in code. The earliest place of
// each run between gaps leaves the most room for the rest, so no other is tried.
func quoted(snippet []line, code []string) (most int) {
	for start := range len(code) + 1 {
		n := 0
		for n < len(snippet) && snippet[n].text != gap && start+n < len(code) && code[start+n] == snippet[n].text {
			n++
		}
		if n == len(snippet) {
			return n
		}
		if snippet[n].text == gap {
			return n + 1 + quoted(snippet[n+1:], code[start+n:])
		}
		most = max(most, n)
	}
	return most
}
