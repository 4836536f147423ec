package docstest_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeSpan = regexp.MustCompile("`[^`]*`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]:\s+(\S+)`)
	heading  = regexp.MustCompile(`^#{1,6} +(.*)`)
	// unslugged is what GitHub drops from a heading to make its anchor.
	unslugged = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	for _, name := range append(manual(t), "README.md", "CONTRIBUTING.md", "CHANGELOG.md") {
		for _, problem := range checkLinks(t, repository, name) {
			t.Error(problem)
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	readme, err := readPage(repository, "README.md")
	require.NoError(t, err)
	for _, name := range manual(t) {
		assert.True(t, slices.ContainsFunc(readme.links(), func(l line) bool { return l.text == name }), "add %s to the README's table", name)
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	files := fstest.MapFS{"README.md": {Data: []byte("# Top\n## `On`, and more\n## Top\n```sh\n# comment\n```\n")}}
	for text, broken := range map[string]bool{
		"[a](../README.md#on-and-more)":  false,
		"[a](../README.md#top-1)":        false,
		"[a](#here) [b](../docs/)":       false,
		"[a](https://example.com/gone)":  false,
		"`Given[order](t)`":              false,
		"[a](README.md)":                 true,
		"![a](gone.png)":                 true,
		"[`a`](#gone)":                   true,
		"[a]: gone.md":                   true,
		"[a](../README.md#comment)":      true,
		"[a](../../elsewhere/README.md)": true,
	} {
		files["docs/page.md"] = &fstest.MapFile{Data: []byte("# Here\n" + text)}
		assert.Equal(t, broken, len(checkLinks(t, files, "docs/page.md")) > 0, text)
	}
}

func checkLinks(t *testing.T, files fs.FS, name string) (problems []string) {
	t.Helper()
	p, err := readPage(files, name)
	require.NoError(t, err)
	for _, l := range p.links() {
		if err := resolve(files, name, l.text); err != nil {
			problems = append(problems, fmt.Sprintf("%s:%d: link to %s: %v", name, l.number, l.text, err))
		}
	}
	return problems
}

func resolve(files fs.FS, from, target string) error {
	to, err := url.Parse(target)
	if err != nil || to.IsAbs() {
		return err
	}
	name := from
	if to.Path != "" {
		name = path.Join(path.Dir(from), to.Path)
	}
	if _, err := fs.Stat(files, name); err != nil || to.Fragment == "" || path.Ext(name) != ".md" {
		return err
	}
	p, err := readPage(files, name)
	if err == nil && !slices.Contains(p.anchors(), to.Fragment) {
		err = fmt.Errorf("the anchors of %s are %v", name, p.anchors())
	}
	return err
}

func (p page) links() (targets []line) {
	for _, l := range p.prose {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(l.text, "code"), -1) {
			targets = append(targets, line{l.number, match[1] + match[2]})
		}
	}
	return targets
}

func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, l := range p.prose {
		if match := heading.FindStringSubmatch(l.text); match != nil {
			slug := strings.ReplaceAll(strings.ToLower(unslugged.ReplaceAllString(match[1], "")), " ", "-")
			if seen[slug]++; seen[slug] > 1 {
				slug = fmt.Sprintf("%s-%d", slug, seen[slug]-1)
			}
			anchors = append(anchors, slug)
		}
	}
	return anchors
}
