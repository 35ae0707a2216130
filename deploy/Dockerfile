# From the repository's root:
#
#   docker build -f deploy/Dockerfile -t flagpipe .
#
# The image holds one static program and the CA certificates. It writes only to the cache
# folder, if it is given one, so its root can be read-only. It has no shell: for health
# checks that run wget in the container, build with --build-arg BASE=docker.io/library/alpine:3.
ARG BASE=scratch

FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/flagpipe ./cmd/flagpipe \
    && mkdir /out/cache

FROM $BASE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/flagpipe /usr/bin/
# A new Docker volume mounted here takes this folder's owner.
COPY --from=build --chown=1000:1000 /out/cache /var/cache/flagpipe
# The Relay Proxy's default image runs as this user too, so mounted files stay readable.
USER 1000:1000
EXPOSE 8030
ENTRYPOINT ["/usr/bin/flagpipe", "serve", "--from-env"]
