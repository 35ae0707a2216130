// Command flagpipe runs a flag delivery pipeline from the shell. "flagpipe help"
// lists its commands.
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

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
)

// A subcommand is what the first argument names.
type subcommand struct {
	name     string
	argument string // the one that is not an option, if any
	summary  string
	// details follow the summary in the subcommand's own help.
	details string
	run     func(ctx context.Context, args []string, env environment) error
}

func commands() []subcommand {
	return []subcommand{
		{"demo", "", "Show a fallback, a recovery and an outage, on an embedded server", demoHelp, demo},
		{"watch", "", "Print a live timeline of status and flag changes", watchHelp, watch},
		{"dump", "", "Wait for data, and print it as a flag file", dumpHelp, dump},
		{"eval", "FLAG", "Print what a flag serves to a context, and why", evalHelp, eval},
		{"serve", "", "Serve the flags to LaunchDarkly's server-side SDKs, in any language", serveHelp, serve},
		{"version", "", "Print the version", "", version},
		{"help", "", "Print a command's help, as in: flagpipe help dump", "", help},
	}
}

// An environment is all that a command takes from its process.
type environment struct {
	stdout, stderr io.Writer
	sdkKey         string
	variables      []string // as from os.Environ
	colour         bool
}

func main() {
	signalled, stopListening := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(signalled, func() {
		stopListening() // first, so that any signal during the shutdown kills the process
		cancel()
	})
	os.Exit(run(ctx, os.Args[1:], environment{
		stdout:    os.Stdout,
		stderr:    os.Stderr,
		sdkKey:    os.Getenv("LD_SDK_KEY"),
		variables: os.Environ(),
		colour:    term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}))
}

func run(ctx context.Context, args []string, env environment) (exitStatus int) {
	if len(args) == 0 {
		_ = printOverview(env.stderr)
		return 2
	}
	command, err := findCommand(args[0])
	if err == nil {
		err = command.run(ctx, args[1:], env)
	}
	interrupted := ctx.Err() != nil && errors.Is(err, context.Canceled)
	if err == nil || interrupted || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	env.tell(err.Error())
	if usage.IsMistake(err) {
		return 2
	}
	return 1
}

func findCommand(name string) (subcommand, error) {
	switch name {
	case "-h", "-help", "--help":
		name = "help"
	case "-version", "--version":
		name = "version"
	}
	var names []string
	for _, command := range commands() {
		if command.name == name {
			return command, nil
		}
		names = append(names, command.name)
	}
	return subcommand{}, usage.Mistake(fmt.Errorf("unknown command %q: use one of %s", name, strings.Join(names, ", ")))
}

// tell writes one line to standard error.
func (e environment) tell(message string) {
	_, _ = fmt.Fprintln(e.stderr, "flagpipe:", printable(strings.TrimPrefix(message, "flagpipe: ")))
}
