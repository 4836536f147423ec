// Command millrace generates, describes and operates Millrace apps. docs/cli.md is its manual.
package main

import (
	"os"

	"github.com/millrace/millrace/internal/cli"
)

func main() { os.Exit(cli.Main()) }
