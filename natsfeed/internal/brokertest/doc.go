// Package brokertest tests natsfeed against a real NATS server. It is a module of
// its own, so that the server and its dependencies stay out of users' builds.
package brokertest
