// Package change owns the files that a generator is about to write: all of them, or none.
package change

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Set is a pending change, laid over the disk. Its paths are absolute. The zero Set is empty.
type Set struct {
	files []*File
	// seen has each file as it was first read, which is what an edit of it is based on.
	seen map[string]string
}

// File is one that a [Set] creates or edits.
type File struct {
	Path          string
	New           bool
	before, after string
}

// Files returns the files in the order in which they were first touched.
func (s *Set) Files() []*File { return s.files }

func (s *Set) find(path string) *File {
	for _, file := range s.files {
		if file.Path == path {
			return file
		}
	}
	return nil
}

// Read returns a file as it will be.
func (s *Set) Read(path string) (string, error) {
	if file := s.find(path); file != nil {
		return file.after, nil
	}
	if text, ok := s.seen[path]; ok {
		return text, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if s.seen == nil {
		s.seen = map[string]string{}
	}
	s.seen[path] = string(text)
	return string(text), nil
}

// Created returns the paths of the new files in a folder.
func (s *Set) Created(dir string) (paths []string) {
	for _, file := range s.files {
		if file.New && filepath.Dir(file.Path) == dir {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// Create adds a file that must not exist.
func (s *Set) Create(path, text string) error {
	if _, err := os.Lstat(path); err == nil || s.find(path) != nil {
		return fmt.Errorf("%s exists already, and is never overwritten", path)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.files = append(s.files, &File{Path: path, New: true, after: text})
	return nil
}

// Edit replaces the text of a file that is on disk or in the set.
func (s *Set) Edit(path, text string) error {
	if file := s.find(path); file != nil {
		file.after = text
		return nil
	}
	before, err := s.Read(path)
	if err == nil && before != text {
		s.files = append(s.files, &File{Path: path, before: before, after: text})
	}
	return err
}

// Diff returns the change to a file as a unified diff, under the given name.
func (f *File) Diff(name string) string {
	name = filepath.ToSlash(name)
	from := "a/" + name
	if f.New {
		from = "/dev/null"
	}
	return udiff.Unified(from, "b/"+name, f.before, f.after)
}

// Apply writes the set. After a failure it takes back what it has written.
func (s *Set) Apply() error {
	var undo journal
	// Edits come last, so that even a killed process leaves no import of a missing package.
	for _, creating := range []bool{true, false} {
		for _, file := range s.files {
			if file.New != creating {
				continue
			}
			if err := undo.write(file); err != nil {
				return undo.rollBack(err)
			}
		}
	}
	return nil
}

// journal has the steps that take back what was written, oldest first.
type journal []func() error

func (j *journal) rollBack(cause error) error {
	var left []string
	for _, step := range slices.Backward(*j) {
		if err := step(); err != nil {
			left = append(left, err.Error())
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("%w; and not all could be taken back: %s", cause, strings.Join(left, "; "))
	}
	return fmt.Errorf("%w; nothing was written", cause)
}

func (j *journal) write(file *File) error {
	if !file.New {
		if err := replace(file.Path, file.before, file.after); err != nil {
			return err
		}
		*j = append(*j, func() error { return replace(file.Path, file.after, file.before) })
		return nil
	}
	if err := j.mkdirAll(filepath.Dir(file.Path)); err != nil {
		return err
	}
	out, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	*j = append(*j, func() error { return os.Remove(file.Path) })
	_, err = out.WriteString(file.after)
	return errors.Join(err, out.Close())
}

func (j *journal) mkdirAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := j.mkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	*j = append(*j, func() error { return os.Remove(dir) })
	return nil
}

// replace swaps a file's text in one step, and keeps its mode and any link to it.
func replace(path, from, to string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode().Perm()&0o200 == 0 {
		return fmt.Errorf("%s is read-only", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".millrace-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(to)
	if err = errors.Join(err, draft.Chmod(info.Mode()), draft.Close()); err != nil {
		return err
	}
	if now, err := os.ReadFile(path); err != nil {
		return err
	} else if string(now) != from {
		return fmt.Errorf("%s was changed meanwhile", path)
	}
	return os.Rename(draft.Name(), path)
}
