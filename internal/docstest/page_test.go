package docstest_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var repository = os.DirFS("../..")

// line is a line of a file, without the space around it.
type line struct {
	number int
	text   string
}

// page is a Markdown file, split into what is outside code fences and its Go blocks.
type page struct {
	prose    []line
	snippets [][]line
}

func readPage(files fs.FS, name string) (p page, err error) {
	content, err := fs.ReadFile(files, name)
	fence, isGo := "", false
	for i, text := range strings.Split(string(content), "\n") {
		text = strings.TrimSpace(text)
		info := strings.TrimLeft(text, "`~")
		marks := strings.TrimSuffix(text, info)
		switch {
		case fence == "" && len(marks) >= 3:
			language, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(info)), " ")
			if fence, isGo = marks, language == "go" || language == "golang"; isGo {
				p.snippets = append(p.snippets, nil)
			}
		case fence == "":
			p.prose = append(p.prose, line{i + 1, text})
		case info == "" && strings.HasPrefix(marks, fence):
			fence = ""
		case isGo && text != "":
			last := &p.snippets[len(p.snippets)-1]
			*last = append(*last, line{i + 1, text})
		}
	}
	return p, err
}

// manual returns the names of the pages under docs.
func manual(t *testing.T) []string {
	t.Helper()
	names, err := fs.Glob(repository, "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	return names
}
