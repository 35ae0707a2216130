package file

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

var (
	decimal   = regexp.MustCompile(`^([-+]?)([0-9][0-9_]*)?(?:(\.)([0-9][0-9_]*)?)?([eE][-+]?[0-9]+)?$`)
	otherBase = regexp.MustCompile(`^[-+]?0(x[0-9a-fA-F_]{1,1000}|o[0-7_]{1,1000}|b[01_]{1,1000})$`)
)

// appendScalar writes a YAML scalar as JSON. Where versions of YAML disagree on
// what it means, and so would this source and the official SDK, it asks.
func appendScalar(dst []byte, n *yaml.Node) ([]byte, error) {
	if n.Style&yaml.TaggedStyle != 0 {
		switch n.ShortTag() {
		case "!!str", "!!timestamp":
			return quote(dst, n.Value), nil
		case "!!int", "!!float", "!!bool", "!!null":
		default:
			return nil, errorAt(n.Line, fmt.Sprintf("the tag %.40q has no meaning in a flag file", n.Tag))
		}
	} else if n.Style != 0 { // quoted, or a block
		return quote(dst, n.Value), nil
	}

	switch n.Value {
	case "", "~", "null", "Null", "NULL":
		return append(dst, "null"...), nil
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return append(dst, strings.ToLower(n.Value)...), nil
	case "y", "Y", "n", "N", "yes", "Yes", "YES", "no", "No", "NO", "on", "On", "ON", "off", "Off", "OFF":
		return nil, errorAt(n.Line, fmt.Sprintf("%s could be a boolean or text: write true or false, or put it in quotes", n.Value))
	}
	if word := strings.TrimLeft(n.Value, "+-"); strings.EqualFold(word, ".inf") || strings.EqualFold(word, ".nan") {
		return nil, errorAt(n.Line, fmt.Sprintf("%.40s is not a number that JSON has: put it in quotes", n.Value))
	}
	return appendNumberOrText(dst, n)
}

// appendNumberOrText keeps a number's digits, so that none is rounded.
func appendNumberOrText(dst []byte, n *yaml.Node) ([]byte, error) {
	if otherBase.MatchString(n.Value) {
		if number, ok := new(big.Int).SetString(n.Value, 0); ok && number.BitLen() <= 64 {
			return number.Append(dst, 10), nil
		} else if ok {
			return nil, numberOrText(n)
		}
	}
	parts := decimal.FindStringSubmatch(n.Value)
	if parts == nil || parts[2] == "" && parts[4] == "" {
		return quote(dst, n.Value), nil
	}
	sign, whole, point, fraction, exponent := strings.TrimPrefix(parts[1], "+"), parts[2], parts[3], parts[4], parts[5]
	if len(whole) > 1 && whole[0] == '0' {
		return nil, errorAt(n.Line, fmt.Sprintf("%.40s could be octal, decimal or text: drop the leading zero, or put it in quotes", n.Value))
	}
	if point != "" {
		fraction = point + cmp.Or(fraction, "0")
	}
	number := strings.ReplaceAll(sign+cmp.Or(whole, "0")+fraction+exponent, "_", "")
	if _, err := strconv.ParseFloat(number, 64); err != nil {
		return nil, numberOrText(n)
	}
	return append(dst, number...), nil
}

// numberOrText is for what is more likely an address or a hash, such as 123e4567.
func numberOrText(n *yaml.Node) error {
	return errorAt(n.Line, fmt.Sprintf("%.40s could be a huge number or text: put it in quotes", n.Value))
}
