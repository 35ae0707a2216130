package protocol

import (
	"encoding/binary"
	"math/bits"
)

// This file checks JSON's grammar, which is most of the work of a load and is
// slower through a library's tokens: see BenchmarkPollParts in bench. Duplicate
// names, lone surrogates and invalid UTF-8 pass, since one flag that held any of
// them would otherwise stop every update.
//
// Each function takes the index in b at which its piece of JSON starts. It
// returns the index after the piece or, with a fault, that of the byte at fault.
// If that is len(b), more input could change the result.

const maxDepth = 10_000

type fault uint8

const (
	noFault fault = iota
	badSyntax
	tooDeep
)

// byteAt gives 0, which is valid nowhere in JSON, past the end.
func byteAt(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

var isSpace = [256]bool{' ': true, '\n': true, '\r': true, '\t': true}

func skipSpace(b []byte, i int) int {
	for uint(i) < uint(len(b)) && isSpace[b[i]] {
		i++
	}
	return i
}

// skipValue skips a value that is inside depth objects and arrays.
func skipValue(b []byte, i, depth int) (int, fault) {
	switch byteAt(b, i) {
	case '"':
		return skipString(b, i)
	case '{':
		return skipList(b, i, depth+1, '}')
	case '[':
		return skipList(b, i, depth+1, ']')
	case 't':
		return skipWord(b, i, "true")
	case 'f':
		return skipWord(b, i, "false")
	case 'n':
		return skipWord(b, i, "null")
	default:
		return skipNumber(b, i)
	}
}

// skipList skips an object or an array.
func skipList(b []byte, i, depth int, closing byte) (_ int, f fault) {
	if depth > maxDepth {
		return i, tooDeep
	}
	if i = skipSpace(b, i+1); byteAt(b, i) == closing {
		return i + 1, noFault
	}
	for {
		if closing == '}' {
			if i, f = skipString(b, i); f != noFault {
				return i, f
			}
			if i = skipSpace(b, i); byteAt(b, i) != ':' {
				return i, badSyntax
			}
			i = skipSpace(b, i+1)
		}
		if i, f = skipValue(b, i, depth); f != noFault {
			return i, f
		}
		switch i = skipSpace(b, i); byteAt(b, i) {
		case ',':
			i = skipSpace(b, i+1)
		case closing:
			return i + 1, noFault
		default:
			return i, badSyntax
		}
	}
}

func skipString(b []byte, i int) (int, fault) {
	if byteAt(b, i) != '"' {
		return i, badSyntax
	}
	for i++; ; i++ {
		for ; i+8 <= len(b); i += 8 {
			if found := specialBytes(binary.LittleEndian.Uint64(b[i : i+8])); found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		switch c := byteAt(b, i); {
		case c == '"':
			return i + 1, noFault
		case c < ' ':
			return i, badSyntax
		case c == '\\':
			i++
			switch byteAt(b, i) {
			case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			case 'u':
				for range 4 {
					if i++; !isHex(byteAt(b, i)) {
						return i, badSyntax
					}
				}
			default:
				return i, badSyntax
			}
		}
	}
}

// skipPlainText skips ASCII that a string holds as it is. Near the end of b it may stop early.
func skipPlainText(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		word := binary.LittleEndian.Uint64(b[i : i+8])
		if found := specialBytes(word) | word&topBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	return i
}

const (
	each    = 0x0101010101010101 // times a byte, that byte in each place of a word
	topBits = 0x80 * each
)

// specialBytes tests eight bytes at once. The lowest bit set in the result is in
// the first byte that is a quote, a backslash or a control character.
func specialBytes(word uint64) uint64 {
	// Subtracting n sets the top bit of a byte below n. Flipping bit 1 takes the
	// quote, 0x22, to 0x20, next to the control characters.
	quoteOrControl := (word ^ 0x02*each) - 0x21*each
	backslash := (word ^ '\\'*each) - each
	return (quoteOrControl | backslash) &^ word & topBits
}

func isHex(c byte) bool { return c-'0' < 10 || (c|0x20)-'a' < 6 }

func skipWord(b []byte, i int, word string) (int, fault) {
	if end := i + len(word); end <= len(b) && string(b[i:end]) == word {
		return end, noFault
	}
	for n := 0; byteAt(b, i) == word[n]; n++ {
		i++
	}
	return i, badSyntax
}

func skipNumber(b []byte, i int) (_ int, f fault) {
	if byteAt(b, i) == '-' {
		i++
	}
	if byteAt(b, i) == '0' {
		i++
	} else {
		i, f = skipDigits(b, i)
	}
	if f == noFault && byteAt(b, i) == '.' {
		i, f = skipDigits(b, i+1)
	}
	if f == noFault && byteAt(b, i)|0x20 == 'e' {
		if i++; byteAt(b, i) == '+' || byteAt(b, i) == '-' {
			i++
		}
		i, f = skipDigits(b, i)
	}
	return i, f
}

func skipDigits(b []byte, start int) (int, fault) {
	i := start
	for byteAt(b, i)-'0' < 10 {
		i++
	}
	if i == start {
		return i, badSyntax
	}
	return i, noFault
}
