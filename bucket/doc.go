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
// only if [pipeline.Provenance.MayReplace] allows. Dates decide that once they are over
// [pipeline.MaxLag] apart. So a pod whose upstream lags by more than that minute, and
// still confirms its flags, can overwrite newer ones, and readers then take the older.
//
// The one conditional write that gocloud.dev offers for all drivers is "if it does not
// exist". Where the service honours that, only one pod creates the object. Every later
// write, and without that condition the first too, is a check and then an upload. If
// another pod's upload lands between the two, the later upload wins, though it may be the
// older. A reader that holds the newer flags refuses it, but a new pod would not. So a pod
// looks again one wait after it has written, and from then on, and puts the newer flags back.
//
// If two environments share a key, the object is the one's that wins the race to create
// it. A deletion, or damage that erases the environment's name, reopens that race.
package bucket
