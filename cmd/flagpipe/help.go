package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"
)

func help(ctx context.Context, args []string, env environment) error {
	if len(args) == 0 {
		return printOverview(env.stdout)
	}
	command, err := findCommand(args[0])
	switch {
	case err != nil:
		return err
	case command.name == "help":
		return printOverview(env.stdout)
	default:
		return command.run(ctx, []string{"--help"}, env)
	}
}

func printOverview(w io.Writer) error {
	var b strings.Builder
	b.WriteString("flagpipe keeps feature-flag data current.\n\nUsage:\n")
	for _, command := range commands() {
		fmt.Fprintf(&b, "  flagpipe %-8s  %s\n", command.name, command.summary)
	}
	b.WriteString("\nThe SDK key comes from LD_SDK_KEY, or from --key-file.\n")
	_, err := io.WriteString(w, b.String())
	return err
}

// printHelp describes the command that set is named after.
func printHelp(w io.Writer, set *flag.FlagSet) error {
	command, err := findCommand(set.Name())
	if err != nil {
		return err
	}
	var flags strings.Builder
	set.VisitAll(func(f *flag.Flag) {
		argument, usage := flag.UnquoteUsage(f)
		if argument != "" && f.DefValue != "" && f.DefValue != "0" {
			usage += " (default: " + f.DefValue + ")"
		}
		fmt.Fprintf(&flags, "  %s\n      %s\n", strings.TrimSpace(dashed(f.Name)+" "+strings.ToUpper(argument)), usage)
	})
	paragraphs := []string{strings.TrimSpace("Usage: flagpipe " + command.name + " " + command.argument), command.summary + "."}
	if command.details != "" {
		paragraphs = append(paragraphs, strings.TrimSpace(command.details))
	}
	if flags.Len() > 0 {
		paragraphs[0] += " [flags]"
		paragraphs = append(paragraphs, "Flags:\n"+strings.TrimRight(flags.String(), "\n"))
	}
	_, err = fmt.Fprintln(w, strings.Join(paragraphs, "\n\n"))
	return err
}

func dashed(flagName string) string {
	if len(flagName) == 1 {
		return "-" + flagName
	}
	return "--" + flagName
}

func version(_ context.Context, args []string, env environment) error {
	if err := parse(flag.NewFlagSet("version", flag.ContinueOnError), args, env); err != nil {
		return err
	}
	_, err := fmt.Fprintf(env.stdout, "flagpipe %s %s %s/%s\n", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// buildVersion is what the go command has stamped, from the module's tag or commit.
func buildVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
