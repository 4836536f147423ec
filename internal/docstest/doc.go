// Package docstest owns the tests that keep the manual true to the code: each Go snippet
// is quoted from a compiled file, each link resolves, and the README lists each page.
package docstest
