// Command backup runs a pod that publishes its flags to a bucket, and then a new pod, with
// no cache, that starts from the bucket in an outage. A folder stands in for the bucket,
// and an embedded server for LaunchDarkly.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"gocloud.dev/blob/fileblob" // or s3blob, gcsblob, azureblob
	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/bucket"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/ldsdk"
)

const sdkKey = "example-sdk-key"

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	folder, err := os.MkdirTemp("", "flags")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	opened, err := fileblob.OpenBucket(folder, nil)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }()
	object := bucket.Config{Bucket: opened, Key: "production/flags.json"}
	object.Interval = 100 * time.Millisecond // only to keep the example short

	server, err := flagtest.NewServer(sdkKey)
	if err != nil {
		return err
	}
	defer server.Close()
	server.SetFlag("new-checkout", []byte("true"))
	if err := runPod(ctx, out, server.URL(), object); err != nil {
		return err
	}
	server.Override(flagtest.Override{Status: http.StatusServiceUnavailable})
	return runPod(ctx, out, server.URL(), object)
}

// runPod evaluates one flag, and stops.
func runPod(ctx context.Context, out io.Writer, serverURL string, object bucket.Config) error {
	options := flagpipe.Options{StreamURL: serverURL, PollURL: serverURL, Logger: slog.New(slog.DiscardHandler)}
	config := ld.Config{Events: ldcomponents.NoEvents(), DiagnosticOptOut: true, Logging: ldcomponents.NoLogging()}

	system := ldsdk.Custom(options, bucket.AsBackup(object))
	client, err := ld.MakeCustomClient(sdkKey, system.Configure(config), 25*time.Second)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return bucket.Publish(ctx, object, system.Composite()) })

	on, err := client.BoolVariation("new-checkout", ldcontext.New("visitor"), false)
	status := system.Composite().Status()
	_, _ = fmt.Fprintf(out, "%s: new-checkout is %t, and was confirmed %v ago\n", status.State, on, time.Since(status.ConfirmedAt).Round(time.Millisecond))
	return errors.Join(err, client.Close(), group.Wait())
}
