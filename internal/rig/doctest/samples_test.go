package doctest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/subsystems"
	"golang.org/x/sync/errgroup"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/health"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/pipeline"
)

// The samples that no example has. They are compiled and never run, since several
// would connect to LaunchDarkly.
var (
	_, _       = readmeClient, readmePipeline
	_, _, _, _ = movedService, customSystem, withStore, deliveryTest
)

func readmeClient(key string) (*ld.LDClient, error) {
	client, err := ld.MakeCustomClient(key, ldsdk.DataSystem(flagpipe.Options{}).Configure(ld.Config{}), 5*time.Second)
	return client, err
}

func readmePipeline(ctx context.Context, group *errgroup.Group) error {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: os.Getenv("LD_SDK_KEY")})
	if err != nil {
		return err
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		return err
	}
	group.Go(func() error { return flags.Run(ctx) })
	if err := flags.WaitReady(ctx); err != nil {
		return err
	}
	item, found := flags.Snapshot().Get(pipeline.KindFlag, "new-checkout")
	fmt.Println(item, found)
	return nil
}

func movedService(key string, mux *http.ServeMux) (*ld.LDClient, error) {
	system := ldsdk.DataSystem(flagpipe.Options{CachePath: "/var/cache/flags/flags.cache"})
	client, err := ld.MakeCustomClient(key, system.Configure(ld.Config{}), 5*time.Second)
	mux.Handle("GET /readyz", system.Readiness(0))
	mux.Handle("GET /flagz", health.Status(system.Composite()))
	return client, err
}

func customSystem() *ldsdk.System {
	system := ldsdk.Custom(flagpipe.Options{}, func(options flagpipe.Options) (flagpipe.Config, error) {
		cfg, err := flagpipe.LaunchDarkly(options)
		cfg.FailoverAfter = time.Minute
		return cfg, err
	})
	return system
}

func withStore(system *ldsdk.System, redis subsystems.ComponentConfigurer[subsystems.PersistentDataStore]) (_, _ ld.Config) {
	store := ldcomponents.PersistentDataStore(redis)
	readWrite := system.Configure(ld.Config{DataStore: store})
	readOnly := system.WithStore(store, subsystems.DataStoreModeRead).Configure(ld.Config{})
	return readWrite, readOnly
}

func deliveryTest(ctx context.Context) error {
	server, err := flagtest.NewServer("test-key")
	if err != nil {
		return err
	}
	system := ldsdk.DataSystem(flagpipe.Options{StreamURL: server.URL(), PollURL: server.URL()})
	client, err := ld.MakeCustomClient("test-key", system.Configure(ld.Config{Events: ldcomponents.NoEvents()}), 5*time.Second)
	if err != nil {
		return err
	}
	server.SetFlag("new-checkout", []byte("true"))
	err = system.Composite().Refresh(ctx)
	return errors.Join(err, client.Close())
}
