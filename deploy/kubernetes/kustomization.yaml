# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: picket
resources: [namespace.yaml, daemonset.yaml]
# The map's name holds a hash of the file, so an edit restarts the daemons.
configMapGenerator:
  - name: picket
    files: [picket.yaml]
# No image is published: build deploy/Containerfile, and name your copy here.
images:
  - name: picket
    newName: registry.example.com/picket
    newTag: 0.1.0
