package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"time"
)

// parse reports a mistake in one line, where package flag would print every flag.
func parse(set *flag.FlagSet, args []string, env environment) error {
	set.SetOutput(io.Discard)
	switch err := set.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return cmp.Or(printHelp(env.stdout, set), err)
	case err != nil:
		return usageError{fmt.Errorf("%w (see flagpipe %s --help)", err, set.Name())}
	case set.NArg() > 0: // not quoted, since it may be the key
		return usageError{fmt.Errorf("%s takes only options that start with -- (see flagpipe %[1]s --help)", set.Name())}
	default:
		return nil
	}
}

// durationVar is [flag.FlagSet.DurationVar] with an error that says what to type.
func durationVar(set *flag.FlagSet, d *time.Duration, name string, value time.Duration, usage string) {
	*d = value
	set.Func(name, usage, func(text string) (err error) {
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
func nonEmptyVar(set *flag.FlagSet, s *string, name, hint, usage string) {
	set.Func(name, usage, func(text string) error {
		if *s = text; text == "" {
			return fmt.Errorf("%s is empty: %s", dashed(name), hint)
		}
		return nil
	})
}
