// Package doctest checks the README and docs/: each Go sample is in a file that
// compiles, and each link leads somewhere. It has only tests.
package doctest
