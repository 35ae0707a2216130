# The chart has no headless Service. This one's name resolves to every replica, so that one
# which starts during an outage can ask the others. Replicas send each other their SDK keys:
# give a second release in the same namespace another name and label, here and in values.yaml.
apiVersion: v1
kind: Service
metadata:
  name: flagpipe-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a replica that drains still has its flags
  selector: {flagpipe-peer: "true"}
  ports:
    - {name: sdks, port: 8030}
