// Package natsfeed feeds a fleet from one upstream connection, over NATS
// JetStream. One process runs [Publish]; each follower runs a [NewSource] as
// its first synchronizer, with the upstream's polling as its second.
//
// # Records and beats
//
// The publisher stores records in a stream: a snapshot of all the data, then a
// delta for each change set. A record is the body of an FDv2 poll, cut into
// parts that fit a NATS message, and each part has a subject of its own:
//
//	flagpipe.STREAM.log.EPOCH.snapshot.REVISION.PART
//	flagpipe.STREAM.log.EPOCH.delta.REVISION.PART
//
// An epoch is one connection of one publisher, and revisions count its change
// sets. Followers ask for parts by name, so they cannot skip one unawares, and
// the broker keeps no consumer for them.
//
// Once a record is stored whole, and at every heartbeat, the publisher sends a
// beat on flagpipe.STREAM.beat. It names the latest revision, gives that data's
// [pipeline.Provenance], and says whether the upstream still confirms it. Beats are not
// stored, and a follower delivers only what a beat names, as one change set. So what a
// dead publisher left in the stream is never taken for fresh.
//
// # Selectors
//
// Records carry the upstream's own selectors. A follower that fails over asks
// the upstream only for what it lacks, and resumes here from what the upstream
// gave it. A selector must therefore mean the same data on both paths: a stage
// that rewrites data belongs in the followers, not in the publisher.
package natsfeed
