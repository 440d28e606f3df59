# The chart with its default values, in kube-system. An overlay adds --cluster-name and the image:
# see docs/installing.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd
  - controller/certificate.yaml
  - controller/deployment.yaml
  - controller/ingressclass.yaml
  - controller/rbac.yaml
  - controller/webhooks.yaml
