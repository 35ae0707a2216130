// Package relay serves a pipeline's data to LaunchDarkly's server-side SDKs, in
// any language, over FDv2 and FDv1. They share the pipeline's one upstream
// connection, and with it its recovery, its cache and its overrides.
//
// A [Handler] serves one environment. Run it beside its pipeline, and mount it
// at the URL that the SDKs are given. docs/relay.md has the rules and the limits.
//
// # Versions
//
// SDKs ignore a change whose version did not rise. So a restore, and a flag that is made
// again, usually go out as a full transfer. If the Go SDK cannot parse an item, the relay
// serves its last good version or leaves it out.
//
// An override has a version of 1<<30 or more that rises with the clock. Its member "$flagpipe",
// which SDKs ignore, has its own version and the server's item beneath it. A lifting is the
// server's item at a raised version, for the listeners, and then a full transfer.
//
// # Resuming
//
// A selector is a digest of the data, on which replicas and restarts agree, and then its date,
// revision and sum of versions. FDv1 clients get it as an event's id, or as the ETag. A bare
// digest, from an earlier release, waits for the upstream's next confirmation.
//
// An FDv2 client that holds one of the last 1,000 states gets a delta where possible. If its
// basis and its last event id differ, it is sent what suits both. The Node SDK keeps its
// first basis, so it usually gets a full transfer when it reconnects.
//
// # The data's age
//
// Responses carry a header that other SDKs ignore. On a stream, the same text follows each
// change as the comment ":flagpipe …", which is also the heartbeat.
//
//	X-Flagpipe-Freshness: age=61000 cut-off at=1798512000000000000 data=0f3a… env=6a1f… rev=41 traced
//
// "age" is the milliseconds since the server confirmed the data, or -1 for never. "cut-off"
// appears while the relay is not Valid. The rest is the data's Provenance, as text.
//
// A flagpipe client that is told "cut-off" for 3 minutes reconnects, so that a balancer can pick
// another replica. If the balancer adds "X-Flagpipe-Only-If-Current: 1", a relay that is cut off
// answers flagpipe and FDv2 clients with 503. When all do, the balancer must ask again without it.
package relay
