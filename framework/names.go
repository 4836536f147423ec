package framework

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxName keeps the names of queues and lock files within what brokers and file
// systems take.
const maxName = 100

// checkName accepts ASCII letters, digits and, after the first, the given marks.
func checkName(name, marks string) error {
	if name == "" || len(name) > maxName {
		return fmt.Errorf("the name must have 1 to %d characters", maxName)
	}
	for i, r := range name {
		plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if !plain && (i == 0 || !strings.ContainsRune(marks, r)) {
			return fmt.Errorf("the name has %q; it may have letters and digits, and after the first any of %q", r, marks)
		}
	}
	return nil
}

// checkPublicName is checkName for what becomes the name of an exchange or a queue as it is.
func checkPublicName(name string) error {
	if strings.HasPrefix(name, "amq.") || strings.HasPrefix(name, reservedPrefix) {
		return errors.New(`names that start with "amq." or "millrace." are reserved`)
	}
	return checkName(name, "._-")
}

func checkSubscriptionName(name string) error {
	if name == "poison" || name == "suspects" {
		return errors.New(`the names "poison" and "suspects" are reserved`)
	}
	return checkName(name, "_-")
}

// isText reports whether every store and transport keeps s unchanged.
func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }
