//! The annotations of an Ingress.

use albatross_api::TargetType;
use albatross_model::{IpAddressType, JwtValidation, ProtocolVersion, Scheme};

use super::syntax::{self, AuthType, WebProtocol};
use crate::annotations::{Json, List, Map, OneOf, StrictJson, annotation_table};

pub(super) const INGRESS: &str = "Ingress";
const GROUP: &str = "Group";
const GROUP_BY_KEY: &str = "Group, by key";
const PORT: &str = "Port";
const PORT_BY_KEY: &str = "Port, by key";
const MERGED: &str = "Merged";
/// The scope of the annotations that a backend's Service may carry too.
pub(super) const BACKEND: &str = "Backend";

const HAS_HTTPS: &str = "the Ingress has an HTTPS port";
const IS_NAMED: &str = "a path's backend has that name";
const HAS_AUTH: &str = "`auth-type` is set and the Ingress has an HTTPS port";
const HAS_TARGETS: &str = "a backend Service does not set it itself";
const HAS_NLB: &str = "`enable-frontend-nlb` is true";

/// Whether an annotation holds for the other members too.
pub(super) fn is_shared(key: &str) -> bool {
    key == NLB_PORT_MAPPING.literal()
        || TABLE.row(key).is_some_and(|row| [GROUP, GROUP_BY_KEY, PORT, PORT_BY_KEY].contains(&row.scope))
}

annotation_table! {
    /// The annotations of an Ingress and of its backends' Services.
    TABLE, owns ["alb.ingress.kubernetes.io/"];
    "alb.ingress.kubernetes.io/" {
        GROUP_NAME: String = "group.name", INGRESS,
            "Ingresses with the same name share one ALB, across namespaces.", otherwise "an ALB of its own";
        GROUP_ORDER: i32 = "group.order", INGRESS,
            "From -1000 to 1000. The rules of a lower member come first.", default "0";

        LOAD_BALANCER_NAME: String = "load-balancer-name", GROUP,
            "The name of a new ALB, of up to 32 characters. An ALB is never renamed.", otherwise "generated";
        SCHEME: OneOf<Scheme> = "scheme", GROUP,
            "Who can reach the ALB. A change replaces it.", otherwise "`--default-load-balancer-scheme`";
        IP_ADDRESS_TYPE: OneOf<IpAddressType> = "ip-address-type", GROUP,
            "The ALB's address families.", default "ipv4";
        SUBNETS: List = "subnets", GROUP,
            "Subnet IDs or `Name` tags, one for each zone.", otherwise "the ALB's own, else discovered";
        CUSTOMER_OWNED_POOL: String = "customer-owned-ipv4-pool", GROUP,
            "The address pool of an ALB on an Outpost.";
        IPAM_POOL: String = "ipam-ipv4-pool-id", GROUP, "The IPAM pool of the ALB's public addresses.";
        LOAD_BALANCER_ATTRIBUTES: Map = "load-balancer-attributes", GROUP_BY_KEY, "The ALB's attributes.";
        MINIMUM_CAPACITY: Map = "minimum-load-balancer-capacity", GROUP,
            "`CapacityUnits=<number>` reserves capacity, and 0 gives it up.",
            when "the gate `LBCapacityReservation` is on";
        TAGS: Map = "tags", GROUP_BY_KEY,
            "Tags for the AWS resources. On a Service, for its target groups.";

        SECURITY_GROUPS: List = "security-groups", GROUP,
            "IDs or `Name` tags of the ALB's security groups.", otherwise "a managed group";
        MANAGE_BACKEND_RULES: bool = "manage-backend-security-group-rules", GROUP,
            "Opens the backends' security groups to the ALB.",
            otherwise "`--enable-manage-backend-security-group-rules`", when "`security-groups` is set";
        INBOUND_CIDRS: List = "inbound-cidrs", PORT,
            "The CIDRs that the managed group lets in.", otherwise "everyone, unless there are prefix lists";
        PREFIX_LISTS: List = "security-group-prefix-lists", PORT,
            "The prefix lists that the managed group lets in.";

        LISTEN_PORTS: Json<syntax::ListenPorts> = "listen-ports", MERGED,
            "The listeners that get this Ingress's rules.", otherwise "HTTP 80; HTTPS 443 with a named or issued certificate; both with `albatross/import-tls`";
        CERTIFICATE_ARN: List = "certificate-arn", MERGED,
            "Certificates. The first member's first is the default.", otherwise "found in ACM by host";
        SSL_POLICY: String = "ssl-policy", PORT,
            "The TLS policy.", otherwise "`--default-ssl-policy`", when HAS_HTTPS;
        SSL_REDIRECT: i32 = "ssl-redirect", GROUP,
            "Every HTTP listener of the group only redirects, to this HTTPS port.";
        MUTUAL_AUTHENTICATION: Json<Vec<syntax::MutualTls>> = "mutual-authentication", PORT,
            "Client certificates, by port.";
        LISTENER_ATTRIBUTES: Map = "listener-attributes.<protocol>-<port>", PORT_BY_KEY,
            "A listener's attributes.", when "`listen-ports` has that protocol and port, as in `HTTPS-443`";
        CREATE_CERTIFICATE: bool = "create-acm-cert", INGRESS,
            "Has ACM issue a certificate for the Ingress's hosts.", default "false",
            when "the gate `EnableCertificateManagement` is on and no certificate is named";
        PRIVATE_CA: String = "acm-pca-arn", INGRESS,
            "The private authority that issues it.", otherwise "`--default-pca-arn`, or else a public certificate",
            when "`create-acm-cert` is in force";

        WAFV2_ARN: String = "wafv2-acl-arn", GROUP,
            "The WAFv2 web ACL. `none` detaches it.", otherwise "left as it is";
        WAFV2_NAME: String = "wafv2-acl-name", GROUP,
            "The WAFv2 web ACL, by name. Beside an ARN, it must name that ACL.", otherwise "left as it is";
        WAF_CLASSIC_ID: String = "waf-acl-id", GROUP,
            "The WAF Classic web ACL. `none` detaches it.", otherwise "left as it is";
        LEGACY_WAF_CLASSIC_ID: String = "web-acl-id", GROUP,
            "An older name for the above.", when "`waf-acl-id` is absent";
        SHIELD: bool = "shield-advanced-protection", GROUP,
            "Turns Shield Advanced on or off, in a subscribed account.", otherwise "left as it is";

        ACTIONS: Json<syntax::Action> = "actions.<name>", INGRESS,
            "A forward, a redirect or a fixed response.",
            when "a backend has that name and the port name `use-annotation`";
        CONDITIONS: Json<Vec<syntax::Condition>> = "conditions.<name>", INGRESS,
            "Further conditions for a rule.", when IS_NAMED;
        TRANSFORMS: Json<Vec<syntax::Transform>> = "transforms.<name>", INGRESS,
            "Rewrites of the host or the URL.", when IS_NAMED;
        REGEX_PATHS: bool = "use-regex-path-match", INGRESS,
            "What follows a path's first `/` is a regular expression.", default "false",
            when "a path has the type `ImplementationSpecific`";

        JWT_VALIDATION: StrictJson<JwtValidation> = "jwt-validation", INGRESS,
            "Only requests with a valid token get through, and only over HTTPS.";
        AUTH_TYPE: OneOf<AuthType> = "auth-type", BACKEND,
            "How users sign in, which takes HTTPS.", default "none";
        AUTH_COGNITO: Json<syntax::CognitoProvider> = "auth-idp-cognito", BACKEND,
            "The Cognito user pool.", when "`auth-type` is `cognito` and the Ingress has an HTTPS port";
        AUTH_OIDC: Json<syntax::OidcProvider> = "auth-idp-oidc", BACKEND,
            "The OIDC provider, and the Secret with `clientID` and `clientSecret`.",
            when "`auth-type` is `oidc` and the Ingress has an HTTPS port";
        AUTH_ON_UNAUTHENTICATED: OneOf<syntax::OnUnauthenticated> = "auth-on-unauthenticated-request", BACKEND,
            "What happens to a user who is not signed in.", default "authenticate", when HAS_AUTH;
        AUTH_SCOPE: String = "auth-scope", BACKEND,
            "The claims to ask for, between spaces.", default "openid", when HAS_AUTH;
        AUTH_SESSION_COOKIE: String = "auth-session-cookie", BACKEND,
            "The session cookie's name.", default "AWSELBAuthSessionCookie", when HAS_AUTH;
        AUTH_SESSION_TIMEOUT: i64 = "auth-session-timeout", BACKEND,
            "A session's length in seconds.", default "604800", when HAS_AUTH;

        TARGET_TYPE: TargetType = "target-type", BACKEND,
            "Node ports, or the Pods themselves.", otherwise "`--default-target-type`";
        BACKEND_PROTOCOL: OneOf<WebProtocol> = "backend-protocol", BACKEND,
            "The protocol towards the targets.", default "HTTP", when HAS_TARGETS;
        BACKEND_PROTOCOL_VERSION: OneOf<ProtocolVersion> = "backend-protocol-version", BACKEND,
            "The version of the protocol towards the targets.", default "HTTP1", when HAS_TARGETS;
        TARGET_GROUP_ATTRIBUTES: Map = "target-group-attributes", BACKEND,
            "The target group's attributes.", when HAS_TARGETS;
        TARGET_NODE_LABELS: Map = "target-node-labels", BACKEND,
            "Only nodes with these labels are targets.", when "the target type is `instance`";
        MULTI_CLUSTER: bool = "multi-cluster-target-group", BACKEND,
            "Leaves other clusters' targets registered. True on either object counts.", default "false",
            when "a backend is a Service";
        TARGET_CONTROL_PORT: i32 = "target-control-port.<service>.<port>", BACKEND,
            "The port of the target control agent, for `ip` targets.",
            when "a backend names that Service and port";
        HEALTH_PORT: String = "healthcheck-port", BACKEND,
            "A number, or the name of one of the Service's ports.", default "traffic-port", when HAS_TARGETS;
        HEALTH_PROTOCOL: OneOf<WebProtocol> = "healthcheck-protocol", BACKEND,
            "The health check's protocol.", otherwise "the backend protocol", when HAS_TARGETS;
        HEALTH_PATH: String = "healthcheck-path", BACKEND,
            "The health check's path.", otherwise "`/`; for gRPC `/AWS.ALB/healthcheck`", when HAS_TARGETS;
        SUCCESS_CODES: String = "success-codes", BACKEND,
            "The healthy answers, as in `200,204` or `200-299`.", otherwise "`200`; for gRPC `12`", when HAS_TARGETS;
        HEALTH_INTERVAL: i32 = "healthcheck-interval-seconds", BACKEND,
            "From 5 to 300.", default "15", when HAS_TARGETS;
        HEALTH_TIMEOUT: i32 = "healthcheck-timeout-seconds", BACKEND,
            "From 2 to 120, and below the interval.", default "5", when HAS_TARGETS;
        HEALTHY_THRESHOLD: i32 = "healthy-threshold-count", BACKEND,
            "Passes until a target is healthy, from 2 to 10.", default "2", when HAS_TARGETS;
        UNHEALTHY_THRESHOLD: i32 = "unhealthy-threshold-count", BACKEND,
            "Failures until a target is unhealthy, from 2 to 10.", default "2", when HAS_TARGETS;

        NLB_ENABLED: bool = "enable-frontend-nlb", GROUP, "Puts an NLB in front of the ALB.", default "false";
        NLB_SCHEME: OneOf<Scheme> = "frontend-nlb-scheme", GROUP,
            "Who can reach the NLB.", otherwise "`--default-load-balancer-scheme`", when HAS_NLB;
        NLB_SUBNETS: List = "frontend-nlb-subnets", GROUP,
            "Subnet IDs or `Name` tags.", otherwise "the NLB's own, else discovered", when HAS_NLB;
        NLB_EIP_ALLOCATIONS: List = "frontend-nlb-eip-allocations", GROUP,
            "Elastic IPs for an internet-facing NLB, one for each subnet, in order.", when HAS_NLB;
        NLB_SECURITY_GROUPS: List = "frontend-nlb-security-groups", GROUP,
            "IDs or `Name` tags.", otherwise "the ALB's", when HAS_NLB;
        NLB_ATTRIBUTES: Map = "frontend-nlb-attributes", GROUP, "The NLB's attributes.", when HAS_NLB;
        NLB_TAGS: Map = "frontend-nlb-tags", GROUP,
            "Tags for the NLB's resources, beside `--default-tags`.", otherwise "the ALB's", when HAS_NLB;
        NLB_PORT_MAPPING: Map = "frontend-nlb-listener-port-mapping", MERGED,
            "`<NLB port>=<ALB port>` items.", otherwise "each port to itself", when HAS_NLB;
        NLB_HEALTH_PORT: String = "frontend-nlb-healthcheck-port", PORT,
            "The port on which the NLB checks the ALB.", default "traffic-port", when HAS_NLB;
        NLB_HEALTH_PROTOCOL: OneOf<WebProtocol> = "frontend-nlb-healthcheck-protocol", PORT,
            "The protocol of the NLB's health check.", default "HTTP", when HAS_NLB;
        NLB_HEALTH_PATH: String = "frontend-nlb-healthcheck-path", PORT, "The path of the NLB's health check.", default "/", when HAS_NLB;
        NLB_SUCCESS_CODES: String = "frontend-nlb-healthcheck-success-codes", PORT,
            "The status codes that pass the NLB's health check.", default "200", when HAS_NLB;
        NLB_HEALTH_INTERVAL: i32 = "frontend-nlb-healthcheck-interval-seconds", PORT,
            "From 5 to 300.", default "15", when HAS_NLB;
        NLB_HEALTH_TIMEOUT: i32 = "frontend-nlb-healthcheck-timeout-seconds", PORT,
            "From 2 to 120, and no more than the interval.", default "5", when HAS_NLB;
        NLB_HEALTHY_THRESHOLD: i32 = "frontend-nlb-healthcheck-healthy-threshold-count", PORT,
            "From 2 to 10.", default "2", when HAS_NLB;
        NLB_UNHEALTHY_THRESHOLD: i32 = "frontend-nlb-healthcheck-unhealthy-threshold-count", PORT,
            "From 2 to 10.", default "2", when HAS_NLB;

        DRY_RUN_PLAN: String = "dry-run-plan", INGRESS,
            "Never read. With the gate `IngressPlanAnnotation`, the model is written here on a group's first member.";
    }
}
