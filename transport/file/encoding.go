package file

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// toUTF8 reads UTF-8, or UTF-16 with a byte order mark, and drops the mark.
// If raw is neither, it returns the text before the fault, and false.
func toUTF8(raw []byte) ([]byte, bool) {
	if rest, ok := bytes.CutPrefix(raw, []byte("\xff\xfe")); ok {
		return fromUTF16(rest, binary.LittleEndian)
	}
	if rest, ok := bytes.CutPrefix(raw, []byte("\xfe\xff")); ok {
		return fromUTF16(rest, binary.BigEndian)
	}
	text := bytes.TrimPrefix(raw, []byte("\uFEFF"))
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return text[:at], false
		}
		at += size
	}
	return text, true
}

func fromUTF16(raw []byte, order binary.ByteOrder) ([]byte, bool) {
	units := make([]uint16, len(raw)/2)
	for i := range units {
		units[i] = order.Uint16(raw[2*i:])
	}
	return []byte(string(utf16.Decode(units))), len(raw)%2 == 0
}
