package ldsdk_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/launchdarkly/go-sdk-common/v3/ldcontext"
	ld "github.com/launchdarkly/go-server-sdk/v7"
	"github.com/launchdarkly/go-server-sdk/v7/ldcomponents"
	"github.com/launchdarkly/go-server-sdk/v7/testhelpers/ldtestdata"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/flagtest"
	"github.com/flagpipe/flagpipe/ldsdk"
	"github.com/flagpipe/flagpipe/transport/file"
)

func ExampleDataSystem() {
	server, err := flagtest.NewServer("sdk-key") // in place of LaunchDarkly
	if err != nil {
		log.Fatal(err)
	}
	server.SetFlag("new-checkout", []byte("true"))

	system := ldsdk.DataSystem(flagpipe.Options{})
	client, err := ld.MakeCustomClient("sdk-key", system.Configure(ld.Config{
		ServiceEndpoints: ldcomponents.RelayProxyEndpoints(server.URL()),
		Events:           ldcomponents.NoEvents(),
		DiagnosticOptOut: true,
	}), 5*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.BoolVariation("new-checkout", ldcontext.New("user"), false))
	fmt.Println(system.Composite().Status().State)

	_ = client.Close()
	server.Close()
	// Output:
	// true <nil>
	// valid
}

// A flag file that ships with the service is served if nothing better comes in time.
func ExampleCustom() {
	system := ldsdk.Custom(flagpipe.Options{}, func(options flagpipe.Options) (flagpipe.Config, error) {
		cfg, err := flagpipe.LaunchDarkly(options)
		if err != nil {
			return cfg, err
		}
		defaults, err := file.New(file.Config{Paths: []string{"defaults.yaml"}})
		cfg.Initializers = slices.Insert(cfg.Initializers, 0, defaults)
		return cfg, err
	})
	client, err := ld.MakeCustomClient(os.Getenv("LD_SDK_KEY"), system.Configure(ld.Config{}), 5*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = client.Close() }()
}

// Refresh lets a test change a flag and evaluate it, with no sleep.
func ExampleSystem_Configure() {
	server, err := flagtest.NewServer("test-key")
	if err != nil {
		log.Fatal(err)
	}
	system := ldsdk.DataSystem(flagpipe.Options{StreamURL: server.URL(), PollURL: server.URL()})
	client, err := ld.MakeCustomClient("test-key", system.Configure(ld.Config{Events: ldcomponents.NoEvents()}), 5*time.Second)
	if err != nil {
		log.Fatal(err)
	}

	server.SetFlag("new-checkout", []byte("true"))
	if err := system.Composite().Refresh(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.BoolVariation("new-checkout", ldcontext.New("user"), false))

	_ = client.Close()
	server.Close()
	// Output: true <nil>
}

// A service that calls Configure only in main can test its flag code with the SDK's test data.
func Example_unitTest() {
	flags := ldtestdata.DataSource()
	flags.Update(flags.Flag("new-checkout").VariationForAll(true))
	client, err := ld.MakeCustomClient("test-key", ld.Config{DataSource: flags, Events: ldcomponents.NoEvents()}, time.Second)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.BoolVariation("new-checkout", ldcontext.New("user"), false))
	_ = client.Close()
	// Output: true <nil>
}
