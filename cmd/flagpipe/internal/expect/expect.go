// Package expect judges the expect parameters of a request for a status, as version 9 of
// LaunchDarkly's Relay Proxy does. Each is a path into the status, = or !=, and a value:
//
//	/status?expect=status=healthy&expect=environments[*].connectionStatus.state!=OFF
package expect

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// maxClauses limits the work that a request with no key can cause.
const maxClauses = 20

// A Verdict is the answer to a request that expects something.
type Verdict struct {
	// Code is 400 if a clause cannot be read, or else 422 if one can never be judged,
	// or else 412 if one does not hold, or else 200.
	Code      int      `json:"-"`
	Satisfied bool     `json:"satisfied"`
	Results   []Result `json:"results,omitempty"`
	Error     string   `json:"error,omitempty"`
}

// A Result is the verdict on one clause.
type Result struct {
	Expr     string `json:"expr"`
	Expected string `json:"expected,omitempty"`
	Actual   string `json:"actual,omitempty"`
	// At is the path of the first entry that failed, if the clause has [*].
	At      string `json:"at,omitempty"`
	Problem string `json:"problem,omitempty"`
	OK      bool   `json:"ok"`
}

// Judge compares status, a struct with JSON tags, with what a URL's raw query expects.
// It reports false if the query expects nothing.
func Judge(query string, status any) (verdict Verdict, asked bool) {
	if !hasExpect(query) {
		return Verdict{}, false
	}
	values, err := url.ParseQuery(query)
	switch {
	case err != nil: // it has left out what it could not read, which may be a clause
		return Verdict{Code: http.StatusBadRequest, Error: "the query cannot be read: escape any ; or %"}, true
	case len(values["expect"]) > maxClauses:
		return Verdict{Code: http.StatusBadRequest, Error: fmt.Sprintf("give %d clauses at most", maxClauses)}, true
	}
	var codes []int
	for _, clause := range values["expect"] {
		result, code := judgeClause(clause, reflect.ValueOf(status))
		verdict.Results, codes = append(verdict.Results, result), append(codes, code)
	}
	for _, code := range []int{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusPreconditionFailed} {
		if slices.Contains(codes, code) {
			verdict.Code = code
			return verdict, true
		}
	}
	verdict.Code, verdict.Satisfied = http.StatusOK, true
	return verdict, true
}

// hasExpect also finds a parameter that [url.ParseQuery] would drop.
func hasExpect(query string) bool {
	for parameter := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		escaped, _, _ := strings.Cut(parameter, "=")
		if name, err := url.QueryUnescape(escaped); err == nil && name == "expect" {
			return true
		}
	}
	return false
}

// clauseForm takes a whole run of signs as the operator, so that == is not = and a value that starts with =.
var clauseForm = regexp.MustCompile(`(?s)^((?:\[[^\]]*\]|[^\[=!<>~])+)([=!<>~]+)(.*)$`)

func judgeClause(clause string, status reflect.Value) (Result, int) {
	parts := clauseForm.FindStringSubmatch(clause)
	if parts == nil {
		return Result{Expr: clause, Problem: "write a path, = or !=, and a value"}, http.StatusBadRequest
	}
	path, operator, expected := parts[1], parts[2], parts[3]
	if operator != "=" && operator != "!=" {
		return Result{Expr: clause, Problem: "the only operators are = and !="}, http.StatusUnprocessableEntity
	}
	steps, err := parsePath(path)
	if err != nil {
		return Result{Expr: clause, Problem: err.Error()}, http.StatusBadRequest
	}
	leaves, err := node{value: status}.follow(steps)
	if err != nil {
		return Result{Expr: clause, Problem: err.Error()}, http.StatusUnprocessableEntity
	}

	result := Result{Expr: clause, Expected: expected, OK: true}
	for _, leaf := range leaves {
		if leaf.absent || (leaf.text() == expected) != (operator == "=") {
			result.Actual, result.At, result.OK = leaf.text(), leaf.entry, false
			return result, http.StatusPreconditionFailed
		}
		if leaf.entry == "" {
			result.Actual = leaf.text()
		}
	}
	return result, http.StatusOK
}
