// Command flagpipe shows a flag delivery pipeline at work.
//
//	flagpipe demo    an embedded server takes a real pipeline through a fallback and a recovery
//	flagpipe watch   a live timeline of status and flag changes
//	flagpipe dump    waits for data and prints it as a flag file
//
// The SDK key comes from LD_SDK_KEY. Run a command with --help for its flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"
)

const usage = `flagpipe keeps feature-flag data current.

Usage:
  flagpipe demo    an embedded server takes a real pipeline through a fallback and a recovery
  flagpipe watch   a live timeline of status and flag changes
  flagpipe dump    waits for data and prints it as a flag file

The SDK key comes from LD_SDK_KEY. Run a command with --help for its flags.
`

// An environment is all that a command takes from its process.
type environment struct {
	stdout, stderr io.Writer
	sdkKey         string
	colour         bool
}

// A usageError is a mistake on the command line, which exits with status 2.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills the process
	os.Exit(run(ctx, os.Args[1:], environment{
		stdout: os.Stdout,
		stderr: os.Stderr,
		sdkKey: os.Getenv("LD_SDK_KEY"),
		colour: term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}))
}

func run(ctx context.Context, args []string, env environment) (exitStatus int) {
	if len(args) == 0 {
		_, _ = io.WriteString(env.stderr, usage)
		return 2
	}
	var err error
	switch name, args := args[0], args[1:]; name {
	case "demo":
		err = demo(ctx, args, env)
	case "watch":
		err = watch(ctx, args, env)
	case "dump":
		err = dump(ctx, args, env)
	case "help", "-h", "-help", "--help":
		_, err = io.WriteString(env.stdout, usage)
	default:
		err = usageError{fmt.Errorf("unknown command %q: use demo, watch or dump", name)}
	}
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	env.tell(err.Error())
	if errors.As(err, &usageError{}) {
		return 2
	}
	return 1
}

// tell writes one line to standard error.
func (e environment) tell(message string) {
	_, _ = fmt.Fprintln(e.stderr, "flagpipe:", printable(strings.TrimPrefix(message, "flagpipe: ")))
}
