// Package s3test tests bucket with the S3 driver, against a server on loopback. It is a
// module of its own, so that neither reaches users' builds.
package s3test
