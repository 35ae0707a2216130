package main

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/flagpipe/flagpipe/flagtest"
)

// incident plays the upstream's part, and a visitor's.
func incident(upstream *flagtest.Server, serviceURL string) error {
	for _, step := range []struct {
		fallBackFor    time.Duration
		banner, source string
	}{
		{banner: "Welcome", source: "stream"},
		{fallBackFor: 2 * time.Second, banner: "We are looking into it", source: "fdv1-stream"},
		{banner: "All is well", source: "stream"},
	} {
		if step.fallBackFor > 0 {
			fmt.Println("the server orders a fallback for", step.fallBackFor)
			upstream.FallBack(step.fallBackFor)
		}
		upstream.SetFlag("banner", []byte(strconv.Quote(step.banner)))
		answer, err := visitUntil(serviceURL+"/banner", fmt.Sprintf("%s (over %s)", step.banner, step.source))
		if err != nil {
			return err
		}
		fmt.Println("GET /banner:", answer)
	}
	return nil
}

// visitUntil calls the service until it gives the wanted answer. No call may fail.
func visitUntil(url, want string) (answer string, err error) {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if answer, err = visit(url); err != nil || answer == want {
			return answer, err
		}
	}
	return "", fmt.Errorf("the service still answers %q, not %q", answer, want)
}

func visit(url string) (string, error) {
	resp, err := http.Get(url) //nolint:gosec // the example's own loopback address
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the service answered %s", resp.Status)
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}
