package change_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/cli/change"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestFailureHalfWayTakesAllBack(t *testing.T) {
	dir := t.TempDir()
	first, second := write(t, filepath.Join(dir, "first"), "1"), write(t, filepath.Join(dir, "second"), "2")
	var set change.Set
	require.NoError(t, set.Create(filepath.Join(dir, "a", "b", "new"), "new"))
	require.NoError(t, set.Edit(first, "one"))
	require.NoError(t, set.Edit(second, "two"))
	write(t, second, "the user's")

	require.ErrorContains(t, set.Apply(), "second was changed meanwhile; nothing was written")

	require.Equal(t, "1", read(t, first))
	require.Equal(t, "the user's", read(t, second))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 2)
}

func TestFileThatAppearsMeanwhileIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	var set change.Set
	require.NoError(t, set.Create(path, "generated"))
	write(t, path, "the user's")

	require.ErrorIs(t, set.Apply(), os.ErrExist)
	require.Equal(t, "the user's", read(t, path))
}

func TestEditKeepsModeAndLink(t *testing.T) {
	dir := t.TempDir()
	target, link := write(t, filepath.Join(dir, "target"), "old"), filepath.Join(dir, "link")
	require.NoError(t, os.Chmod(target, 0o640))
	require.NoError(t, os.Symlink(target, link))
	var set change.Set
	require.NoError(t, set.Edit(link, "new"))

	require.NoError(t, set.Apply())

	require.Equal(t, "new", read(t, target))
	info, err := os.Stat(target)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o640), info.Mode())
}
