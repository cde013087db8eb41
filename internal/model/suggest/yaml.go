package suggest

import "bytes"

// ForYAML returns what to add to a YAML parser's error, if text has a likely
// cause that the parser does not name.
func ForYAML(text []byte) string {
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return "; remove the ``` lines, which are Markdown"
	case bytes.Contains(text, []byte("\n\t")):
		return "; indent with spaces, not tabs"
	case bytes.ContainsRune(text, '\u00a0'):
		return "; the file has a non-breaking space, as text pasted from a web page may"
	}
	return ""
}
