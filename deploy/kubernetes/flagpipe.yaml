# Three replicas of the relay. SDKs use http://flagpipe:8030.
#
# 1. Build deploy/Dockerfile, push the image to your registry, and name it in kustomization.yaml.
# 2. Make the Secret, with a key file for each environment. A file's first line goes upstream,
#    and clients may use any of its lines.
#
#      kubectl create secret generic flagpipe-keys --from-file=production --from-file=staging
#
# 3. kubectl apply -k deploy/kubernetes
#
# To override flags of an environment, put NAME.yaml in the ConfigMap flag-overrides, as
# docs/runbook.md shows. That is not declared here, so that applying these files lifts no override.
apiVersion: apps/v1
kind: StatefulSet # a new pod gets its predecessor's cache
metadata:
  name: flagpipe
spec:
  replicas: 3
  serviceName: flagpipe-peers
  podManagementPolicy: Parallel # updates still go one pod at a time
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: flagpipe}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flagpipe}
    spec:
      terminationGracePeriodSeconds: 40 # the drain, then the last requests, events and cache write
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: flagpipe}
      containers:
        - name: flagpipe
          image: flagpipe
          env:
            - {name: FLAGPIPE_KEY_DIR, value: /etc/flagpipe/keys}
            - {name: FLAGPIPE_OVERRIDES_DIR, value: /etc/flagpipe/overrides}
            - {name: FLAGPIPE_CACHE_DIR, value: /var/cache/flagpipe}
            - {name: FLAGPIPE_PEERS, value: "http://flagpipe-peers:8030"}
            - {name: FLAGPIPE_ADMIN, value: ":8032"}
            - {name: FLAGPIPE_DRAIN, value: 20s}
            - {name: USE_EVENTS, value: "true"}
            - {name: MAX_CLIENT_CONNECTION_TIME, value: 1h} # streams spread out again after a rollout
          ports:
            - {name: sdks, containerPort: 8030}
            - {name: admin, containerPort: 8032} # /readyz, /flagz and /metrics, with no key
          # Not /status, which is always 200: a rollout during an outage would then
          # replace every replica that has flags with one that has none.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /status, port: sdks}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: # whole folders, since a subPath mount never sees a change
            - {name: keys, mountPath: /etc/flagpipe/keys, readOnly: true}
            - {name: overrides, mountPath: /etc/flagpipe/overrides, readOnly: true}
            - {name: cache, mountPath: /var/cache/flagpipe}
      volumes:
        - name: keys
          secret: {secretName: flagpipe-keys}
        - name: overrides
          configMap: {name: flag-overrides, optional: true}
  volumeClaimTemplates:
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: flagpipe
spec:
  # For PHP, add "sessionAffinity: ClientIP". It asks for each evaluation, and would
  # see a flag go back and forth while one replica is reconnecting and lags.
  selector: {app.kubernetes.io/name: flagpipe}
  ports:
    - {name: sdks, port: 8030, targetPort: sdks}
---
# Its name resolves to every replica, so that one which starts during an outage can ask the others.
apiVersion: v1
kind: Service
metadata:
  name: flagpipe-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a replica that drains still has its flags
  selector: {app.kubernetes.io/name: flagpipe}
  ports:
    - {name: sdks, port: 8030, targetPort: sdks}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flagpipe
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: flagpipe}
