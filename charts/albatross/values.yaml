# The values of the aws-load-balancer-controller chart work here too. A value left unset passes no flag, so the
# controller's default applies; docs/flags.md has each flag's meaning.

# Required. It goes into the tags and names of AWS resources, so keep the name that earlier controllers used.
clusterName:

image:
  # Where you pushed the image; see docs/installing.md.
  repository: albatross
  # Unset: the chart's appVersion.
  tag:
  # As sha256:HEX. It pins the image, whatever the tag says.
  digest:
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}

# --- AWS ---

# Unset: discovered from instance metadata.
region:
vpcId:
vpcTags: {}
awsApiEndpoints:
awsApiThrottle:
awsMaxRetries:
awsReadLag:
# A Secret with static credentials, in the keys key_id and access_key. Prefer IRSA or Pod Identity.
envSecretName:

serviceAccount:
  create: true
  name:
  # For IRSA: eks.amazonaws.com/role-arn.
  annotations: {}
  automountServiceAccountToken: true
  imagePullSecrets: []
rbac:
  create: true
clusterSecretsPermissions:
  # Lets the controller read every Secret. Otherwise grant each OIDC or TLS Secret by name.
  allowAllSecrets: false

# --- What is served ---

ingressClass: alb
createIngressClassResource: true
ingressClassConfig:
  default: false
ingressClassParams:
  create: true
  # The class refers to the parameters only if a name or a spec is given.
  name:
  spec: {}
# A GatewayClass for albatross/gateway. Install Gateway API's CRDs before turning it on.
gatewayClass:
  create: false
  name: albatross
  # The name of a LoadBalancerConfiguration in the release's namespace, for all Gateways of the class.
  loadBalancerConfiguration:
loadBalancerClass:
watchNamespace:

# --- Load balancers and targets ---

defaultTargetType: instance
defaultLoadBalancerScheme:
defaultSSLPolicy:
defaultTags: {}
externalManagedTags: []
enableShield:
enableWaf:
enableWafv2:
tolerateNonExistentBackendService:
tolerateNonExistentBackendAction:
certDiscovery:
  allowedCertificateAuthorityARNs: ""
  # all, best or "off". YAML reads an unquoted off as false.
  mode:
  tags: {}
certManagement:
  defaultPCAARN:
# Imports TLS Secrets into ACM. It needs config/iam/import-certificates.json, and the Secrets granted below.
importTLSSecrets:
# The Secrets that the controller may read, by namespace. An empty list grants all of that namespace's.
#   shop: [shop-tls]
tlsSecrets: {}
requiredSecretsLabel:
enableEndpointSlices:
enableBackendSecurityGroup:
enableManageBackendSecurityGroupRules:
backendSecurityGroup:
disableRestrictedSecurityGroupRules:
serviceTargetENISGTags:
maxTargetsPerTargetGroup:
controllerConfig:
  featureGates: {}

# --- Safety ---

# Runs beside another controller with read-only rights, and only reports what albatross would change.
shadow: false
allowReplacement:
enforceClassPolicy:
driftScanInterval:
deleteOrphans:
orphanGracePeriod:
# Further taint keys that mark a node for removal.
nodeRemovalTaints:

# --- Webhooks ---

# By default the controller issues and rotates its own certificate. These two replace that.
enableCertManager: false
webhookTLS:
  caCert:
  cert:
  key:
selfIssuedWebhookCertLifetime:
certManager:
  duration: 8760h0m0s
  renewBefore: 720h0m0s
  revisionHistoryLimit:
  # Unset: a self-signed root is made.
  issuerRef:
  rootCert:
    duration: 43800h0m0s
cluster:
  dnsDomain: cluster.local

webhookBindPort:
serviceAnnotations: {}

enablePodReadinessGateInject:
podMutatorWebhookConfig:
  failurePolicy: Ignore
# Expressions that replace the namespace labels for readiness gates and for QUIC server IDs.
webhookNamespaceSelectors:
# Narrows the Pods that get readiness gates and QUIC server IDs.
objectSelector: {}

# Gives a new Service of type LoadBalancer, with no class, this controller's class.
enableServiceMutatorWebhook: true
serviceMutatorWebhookConfig:
  failurePolicy: Fail
  objectSelector: {}
  namespaceSelectors:
  operations: [CREATE, UPDATE]

# Refuses an Ingress that could not be built, rather than warn.
strictIngressValidation:
disableIngressClassAnnotation:
disableIngressGroupNameAnnotation:
webhookConfig:
  disableIngressValidation:
  # Spelt as in upstream's chart. It applies to ingressClass and extraIngressClasses; Ingresses of any other
  # class are admitted when the controller is down.
  ingressValdationFailurePolicy: Fail
  extraIngressClasses: []
  ingressValidationObjectSelector: {}
  ingressValidationNamespaceSelector: {}

# --- Observing ---

logLevel:
metricsBindAddr: ""
# Without it, the Pods carry prometheus.io annotations.
serviceMonitor:
  enabled: false
  namespace:
  additionalLabels: {}
  interval: 1m
  scrapeTimeout:
  relabelings:
  metricRelabelings:
# The alerts, for the Prometheus Operator.
prometheusRule:
  enabled: false
  namespace:
  additionalLabels: {}
# The dashboard, in a ConfigMap with the label that Grafana's sidecar looks for.
grafanaDashboard:
  enabled: false
  namespace:
  additionalLabels:
    grafana_dashboard: "1"

# --- The Deployment ---

replicaCount: 2
revisionHistoryLimit: 10
updateStrategy: {}
# Made when there are two replicas or more. Empty means maxUnavailable: 1.
podDisruptionBudget: {}
autoscaling:
  enabled: false
  minReplicas: 1
  maxReplicas: 5
  targetCPUUtilizationPercentage: 80
# Empty requests 100m of CPU and 128Mi, and sets no limit. To request nothing, write {requests: {}}.
resources: {}
ingressMaxConcurrentReconciles:
serviceMaxConcurrentReconciles:
albGatewayMaxConcurrentReconciles:
nlbGatewayMaxConcurrentReconciles:
targetgroupbindingMaxConcurrentReconciles:

deploymentAnnotations: {}
podAnnotations: {}
podLabels: {}
env: {}
envFrom: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

priorityClassName: system-cluster-critical
runtimeClassName: ""
terminationGracePeriodSeconds: 10
hostNetwork: false
dnsPolicy:
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
affinity: {}
# Without an affinity, spreads the replicas over nodes.
configureDefaultAffinity: true

podSecurityContext:
  fsGroup: 65534
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  readOnlyRootFilesystem: true
  runAsNonRoot: true

livenessProbe:
  httpGet: {path: /healthz, port: 61779, scheme: HTTP}
  failureThreshold: 2
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: 61779, scheme: HTTP}
  failureThreshold: 2
  periodSeconds: 5
  timeoutSeconds: 10
