// Package usage marks the errors that are mistakes in the command line or its variables.
package usage

import "errors"

type mistakeError struct{ error }

// Mistake returns err, marked so that the command exits with status 2.
func Mistake(err error) error { return mistakeError{err} }

// IsMistake reports whether err has been marked by [Mistake].
func IsMistake(err error) bool { return errors.As(err, &mistakeError{}) }
