# What every agent needs, in a pod or on an enrolled host. The rights and the
# policy that confines them are installed and deleted together.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - policy.yaml
  - agents.yaml
  - hosts.yaml
