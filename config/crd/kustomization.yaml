apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - albtargetcontrolconfigs.yaml
  - globalaccelerators.yaml
  - ingressclassparams.yaml
  - listenerruleconfigurations.yaml
  - loadbalancerconfigurations.yaml
  - targetgroupbindings.yaml
  - targetgroupconfigurations.yaml
