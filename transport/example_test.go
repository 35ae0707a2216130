package transport_test

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/flagpipe/flagpipe/transport"
)

func ExampleEndpoint() {
	fmt.Println(transport.Endpoint{URL: "https://relay.example.com?filter=web", SDKKey: "sdk-key"})
	// Output: {URL:https://relay.example.com SDKKey:[redacted] Header:[] MaxBytes:0}
}

func ExampleStatusError() {
	lastError := fmt.Errorf("stream: %w", &transport.StatusError{Code: http.StatusUnauthorized})
	if status, ok := errors.AsType[*transport.StatusError](lastError); ok {
		fmt.Println(status.Code, "-", status)
	}
	// Output: 401 - HTTP 401 Unauthorized: check the SDK key
}
