package postgres

import "strings"

// The functions here read just enough SQL to find where statements begin. They stop
// mistakes, and are no defence against a handler that means harm.

// isWrite reports whether a statement is an INSERT, an UPDATE or a DELETE.
func isWrite(query string) bool {
	first, _ := nextToken(query)
	return isOneOf(first, "INSERT", "UPDATE", "DELETE")
}

// endsTransaction reports whether any statement of a script commits or rolls back.
func endsTransaction(script string) bool {
	for script != "" {
		var token string
		token, script = nextToken(script)
		if isOneOf(token, "COMMIT", "END", "ABORT") {
			return true
		}
		rollback := isOneOf(token, "ROLLBACK")
		if !rollback && !strings.Contains(script, ";") {
			return false
		}
		for token != ";" && token != "" {
			token, script = nextToken(script)
			rollback = rollback && !isOneOf(token, "TO")
		}
		if rollback {
			return true
		}
	}
	return false
}

func isOneOf(token string, words ...string) bool {
	for _, word := range words {
		if strings.EqualFold(token, word) {
			return true
		}
	}
	return false
}

// nextToken returns a word, something quoted or one other character, and "" at the end.
func nextToken(sql string) (token, rest string) {
	if sql = skipBlank(sql); sql == "" {
		return "", ""
	}
	end := 1
	switch c := sql[0]; {
	case c == '\'' || c == '"':
		end = quoteEnd(sql, 0, false)
	case (c == 'E' || c == 'e') && strings.HasPrefix(sql[1:], "'"):
		end = quoteEnd(sql, 1, true)
	case c == '$':
		for end < len(sql) && isWordByte(sql[end]) {
			end++
		}
		if strings.HasPrefix(sql[end:], "$") { // otherwise it is a parameter
			_, after, _ := strings.Cut(sql[end+1:], sql[:end+1])
			end = len(sql) - len(after)
		}
	case isWordByte(c):
		for end < len(sql) && (isWordByte(sql[end]) || sql[end] == '$') {
			end++
		}
	}
	return sql[:end], sql[end:]
}

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c >= 0x80
}

// quoteEnd returns the index after the quote that closes the one at from.
func quoteEnd(sql string, from int, backslashes bool) int {
	for i := from + 1; i < len(sql); i++ {
		switch {
		case backslashes && sql[i] == '\\', sql[i] == sql[from] && i+1 < len(sql) && sql[i+1] == sql[from]:
			i++
		case sql[i] == sql[from]:
			return i + 1
		}
	}
	return len(sql)
}

// skipBlank drops the space and the comments at the start of sql.
func skipBlank(sql string) string {
	for depth := 0; sql != ""; {
		switch {
		case strings.HasPrefix(sql, "/*"):
			sql, depth = sql[2:], depth+1
		case depth > 0 && strings.HasPrefix(sql, "*/"):
			sql, depth = sql[2:], depth-1
		case depth > 0 || sql[0] <= ' ':
			sql = sql[1:]
		case strings.HasPrefix(sql, "--"):
			_, sql, _ = strings.Cut(sql, "\n")
		default:
			return sql
		}
	}
	return ""
}
