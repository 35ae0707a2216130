package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
)

// parse reports a mistake in one line, where package flag would print every flag.
func parse(set *flag.FlagSet, args []string, env environment) error {
	if err := parseOptions(set, args, env); err != nil || set.NArg() == 0 {
		return err
	}
	// The argument is not quoted, since it may be the SDK key.
	return usage.Mistake(fmt.Errorf("%s takes only options that start with -- (see flagpipe %[1]s --help)", set.Name()))
}

// parseWithArgument is parse for a command with one argument, which may be anywhere
// among the options. What names it in an error.
func parseWithArgument(set *flag.FlagSet, args []string, env environment, what string) (string, error) {
	if err := parseOptions(set, args, env); err != nil {
		return "", err
	}
	if argument := set.Arg(0); argument != "" {
		if err := parseOptions(set, set.Args()[1:], env); err != nil || set.NArg() == 0 {
			return argument, err
		}
	}
	return "", usage.Mistake(fmt.Errorf("%s takes one %s, and options that start with -- (see flagpipe %[1]s --help)", set.Name(), what))
}

// parseOptions stops at the first argument that is not an option.
func parseOptions(set *flag.FlagSet, args []string, env environment) error {
	set.SetOutput(io.Discard)
	switch err := set.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return cmp.Or(printHelp(env.stdout, set), err)
	case err != nil:
		return usage.Mistake(fmt.Errorf("%w (see flagpipe %s --help)", err, set.Name()))
	default:
		return nil
	}
}

// durationVar is [flag.FlagSet.DurationVar] with an error that says what to type.
func durationVar(set *flag.FlagSet, d *time.Duration, name string, value time.Duration, help string) {
	*d = value
	set.Func(name, help, func(text string) (err error) {
		if *d, err = time.ParseDuration(text); err != nil {
			return errors.New("a time is a number and its unit, as in 5s")
		}
		return nil
	})
	if value != 0 {
		set.Lookup(name).DefValue = value.String()
	}
}

// nonEmptyVar is a string flag that refuses an empty value, which is most often
// a shell variable that was not set. The hint says what to give instead.
func nonEmptyVar(set *flag.FlagSet, s *string, name, hint, help string) {
	set.Func(name, help, func(text string) error {
		*s = text
		if text == "" {
			return fmt.Errorf("%s is empty: %s", dashed(name), hint)
		}
		return nil
	})
}
