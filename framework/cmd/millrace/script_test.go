package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/mod/sumdb/dirhash"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	env := append(goEnv(t), "CHECKOUT="+checkout(t))
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(e *testscript.Env) error {
			e.Vars = append(e.Vars, env...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"demo": demo, "refused": refused, "compiles": compiles, "overlay": overlay,
		},
	})
}

// demo enters a new app whose main imports no plugin, which makes each later step cheaper.
func demo(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(ts.Exec("millrace", "new", "app", "demo"))
	ts.Check(ts.Chdir("demo"))
	ts.Check(os.WriteFile(ts.MkAbs("main.go"), []byte("package main\n\nfunc main() { modules() }\n"), 0o666))
}

// refused CODE ARG... expects millrace to end with a code, and to leave every file as it was.
func refused(ts *testscript.TestScript, _ bool, args []string) {
	before := fingerprint(ts)
	err := ts.Exec("millrace", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("it ended with %v, want exit status %s", err, args[0])
	}
	if fingerprint(ts) != before {
		ts.Fatalf("it has changed some files")
	}
}

func fingerprint(ts *testscript.TestScript) string {
	hash, err := dirhash.HashDir(ts.MkAbs("."), "", dirhash.Hash1)
	ts.Check(err)
	return hash
}

// compiles expects the app and its tests to be formatted and to compile. It links nothing.
func compiles(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(ts.Exec("gofmt", "-l", "."))
	if files := ts.ReadFile("stdout"); files != "" {
		ts.Fatalf("not formatted: %s", files)
	}
	ts.Check(ts.Exec("go", "list", "-export", "-test", "./..."))
}

// overlay DIR [OLD NEW] copies all but the tests of a folder into this one, with NEW for the text OLD.
func overlay(ts *testscript.TestScript, _ bool, args []string) {
	from := os.DirFS(ts.MkAbs(args[0]))
	ts.Check(fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(from, name)
		if err != nil {
			return fmt.Errorf("overlay: %w", err)
		}
		to := ts.MkAbs(name)
		return errors.Join(os.MkdirAll(filepath.Dir(to), 0o777), os.WriteFile(to, []byte(strings.NewReplacer(args[1:]...).Replace(string(text))), 0o666))
	}))
}
