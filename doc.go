// Package flagpipe keeps a service's feature-flag data current.
//
// It speaks LaunchDarkly's Flag Delivery protocols, FDv2 and the older FDv1.
// When the server orders a fallback to FDv1, flagpipe obeys for the order's TTL
// and then returns to FDv2 by itself, with one writer and never two sources at
// once. It delivers flag data and does not evaluate it: package ldsdk plugs it
// into the official SDK, which does.
//
// Make a [Config], most often with [LaunchDarkly], give it to [New], and call
// [Composite.Run]. Read the data with [Composite.Snapshot], or follow it with
// [Composite.Watch].
//
// # Words
//
// An attempt is one call of a source's Run. Failover is flagpipe's own move to
// the next synchronizer, and return the move back to the first. Fallback is the
// server's order, a directive, to use FDv1 for a TTL, and recovery is its end.
//
// flagpipe is an independent project, neither made nor endorsed by LaunchDarkly.
package flagpipe
