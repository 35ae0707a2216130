// Package bucket keeps the flags in one object of a gocloud.dev bucket, so that a pod with
// no cache can start during an outage. [Publish] writes the object, and [AsBackup] and
// [NewSource] read it. The caller opens the bucket, so only its drivers are linked.
//
// The object is a flag file as [file.Write] makes one, with its environment, date and
// checksum inside. Its metadata repeats the record, which saves downloads.
//
// # Many publishers
//
// A publisher writes only if the object has not changed during a random wait of up to
// [Config.Interval], so a fleet writes about as often as one pod. It replaces the object
// only if [pipeline.Provenance.MayReplace] allows.
//
// The one conditional write that gocloud.dev offers for all drivers is "if it does not
// exist". Where the service honours that, only one pod creates the object. Every later
// write, and without that condition the first too, is a check and then an upload. If
// another pod's upload lands between the two, the later upload wins, though it may be the
// older. A reader that holds the newer flags refuses it, but a new pod would not. So a pod
// looks again one wait after it has written, and at each confirmation, and then puts the
// newer flags back. If two environments race to create the object, it stays the last one's.
package bucket
