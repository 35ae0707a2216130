# Values that run flagpipe from LaunchDarkly's ld-relay Helm chart, version 3.10.
# Give them after your own, which stay as they are. Leave them out to change back.
#
#   kubectl apply -f deploy/helm/peers.yaml
#   helm upgrade RELEASE CHART -f your-values.yaml -f deploy/helm/values.yaml \
#     --set image.repository=YOUR_IMAGE --set image.tag=YOUR_TAG
#
# Helm replaces lists whole: if you have extraVolumes or extraVolumeMounts, add them here.
# flagpipe cannot use relay.volume.config, relay.volume.offline, or a relay.command that runs ldr.

# No image is published: build deploy/Dockerfile. This name is a placeholder, which cannot be pulled.
image:
  repository: your-registry.invalid/flagpipe
  tag: your-tag

# The chart makes a Deployment, so a new pod's cache is empty. During an outage it gets its
# flags from a peer, and at least one must survive. deploy/kubernetes has a volume for each pod.
replicaCount: 3
deployment:
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
terminationGracePeriodSeconds: 40

pod:
  labels:
    flagpipe-peer: "true" # peers.yaml selects this
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  securityContext:
    runAsNonRoot: true
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}

securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}

relay:
  environment:
    FLAGPIPE_ADMIN: ":8032"
    FLAGPIPE_CACHE_DIR: /var/cache/flagpipe
    FLAGPIPE_OVERRIDES_DIR: /etc/flagpipe/overrides
    FLAGPIPE_PEERS: http://flagpipe-peers:8030 # with TLS_ENABLED, give https and a name that the certificate has
    FLAGPIPE_DRAIN: 20s
  # Chart 3 probes /status, which is always 200: a rollout during an outage would then replace
  # every replica that has flags with one that has none. Chart 4's /status?expect= works, but
  # waits only for each environment to finish starting, as one with a refused key does too.
  readinessProbe:
    httpGet: {path: /readyz, port: 8032, scheme: HTTP}
    periodSeconds: 2
  extraVolumes:
    - name: cache
      emptyDir: {}
    - name: overrides
      configMap: {name: flag-overrides, optional: true}
  extraVolumeMounts:
    - {name: cache, mountPath: /var/cache/flagpipe}
    - {name: overrides, mountPath: /etc/flagpipe/overrides, readOnly: true}
