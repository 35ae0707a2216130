package otelmetrics_test

import (
	"log"
	"os"

	"go.opentelemetry.io/otel"

	"github.com/flagpipe/flagpipe"
	"github.com/flagpipe/flagpipe/otelmetrics"
)

func ExampleRegister() {
	cfg, err := flagpipe.LaunchDarkly(flagpipe.Options{SDKKey: os.Getenv("LD_SDK_KEY")})
	if err != nil {
		log.Fatal(err)
	}
	flags, err := flagpipe.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := otelmetrics.Register(otel.GetMeterProvider(), flags); err != nil {
		log.Fatal(err)
	}
}
