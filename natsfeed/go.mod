module github.com/flagpipe/flagpipe/natsfeed

go 1.26.0

require (
	github.com/cenkalti/backoff/v4 v4.3.0
	github.com/flagpipe/flagpipe v0.0.0-20270101223411-a72f43851e31
	github.com/nats-io/nats.go v1.41.1
	github.com/stretchr/testify v1.9.0
	golang.org/x/sync v0.10.0
)

require (
	github.com/davecgh/go-spew v1.1.1 // indirect
	github.com/go-json-experiment/json v1.27.0 // indirect
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	github.com/hashicorp/go-retryablehttp v0.7.7 // indirect
	github.com/klauspost/compress v1.18.0 // indirect
	github.com/nats-io/nkeys v0.4.9 // indirect
	github.com/nats-io/nuid v1.0.1 // indirect
	github.com/pmezard/go-difflib v1.0.0 // indirect
	golang.org/x/crypto v0.31.0 // indirect
	golang.org/x/sys v0.28.0 // indirect
	golang.org/x/time v0.1.0 // indirect
	gopkg.in/yaml.v3 v3.0.1 // indirect
)
