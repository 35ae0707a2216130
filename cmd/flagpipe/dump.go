package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/flagpipe/flagpipe/cmd/flagpipe/internal/usage"
	"github.com/flagpipe/flagpipe/pipeline"
	"github.com/flagpipe/flagpipe/store"
	"github.com/flagpipe/flagpipe/transport/file"
)

const dumpHelp = `
The output has the flags' environment and date, so it works as a backup. It is
sorted, so that two dumps made with --undated can be compared. If no live data
comes in time it prints the cache's, and says so. With no data, a refused key or
a broken file it writes nothing, and exits with 1.

  LD_SDK_KEY=... flagpipe dump -o flags.json
  flagpipe dump --cache flags.cache --offline
  flagpipe dump --file flags.yaml --compact
`

type dumpFlags struct {
	*loadFlags
	output string
	form   file.WriteOptions
}

func dump(ctx context.Context, args []string, env environment) error {
	set := flag.NewFlagSet("dump", flag.ContinueOnError)
	d := dumpFlags{loadFlags: addLoadFlags(set, env), output: "-"}
	nonEmptyVar(set, &d.output, "o", "name a file", "write to this `file`, whole or not at all (default: standard output)")
	set.BoolVar(&d.form.Compact, "compact", false, "print one line, with no indentation")
	set.BoolVar(&d.form.Undated, "undated", false, "leave out the environment and the date")
	if err := parse(set, args, env); err != nil {
		return err
	}
	for name, path := range map[string]string{"cache": d.Options.CachePath, "key-file": d.KeyFile, "overrides": d.Overrides} {
		if path != "" && sameFile(path, d.output) {
			return usage.Mistake(fmt.Errorf("-o would overwrite the file of --%s", name))
		}
	}
	data, err := d.load(ctx, env)
	if err != nil {
		return err
	}
	return d.write(data, env)
}

func (d dumpFlags) write(data *store.Snapshot, env environment) error {
	if len(d.Files) > 0 && data.Provenance().Trust == pipeline.Firsthand {
		d.form.Undated = true // the file has only stood in for a server, and must not outrank one's flags
	}
	if n := data.Overrides().Len(); n > 0 {
		env.tell(fmt.Sprintf("the output has %s in it, marked in its x-flagpipe record", count(n, "override")))
	}
	write := func(w io.Writer) error {
		leftOut, err := file.Write(w, data, d.form)
		if leftOut > 0 {
			env.tell("left out " + count(leftOut, "item") + " that a flag file cannot hold")
		}
		return err
	}
	if d.output == "-" || d.output == "/dev/stdout" { // which may be a file that the shell appends to
		return write(env.stdout)
	}
	if err := replaceFile(d.output, write); err != nil {
		return fmt.Errorf("%s not written: %w", d.output, err)
	}
	return nil
}
