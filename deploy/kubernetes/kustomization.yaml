apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [flagpipe.yaml]
images:
  # No image is published. This name is a placeholder, which cannot be pulled.
  - name: flagpipe
    newName: your-registry.invalid/flagpipe
    newTag: your-tag
