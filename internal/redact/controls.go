package redact

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// EscapeControls escapes the controls that JSON allows in a string and a terminal
// obeys: DEL, C1 and the bidirectional ones.
func EscapeControls(json []byte) []byte {
	escaped := make([]byte, 0, len(json))
	for _, r := range string(json) {
		if r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
