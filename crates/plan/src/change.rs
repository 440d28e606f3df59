//! Changes as data: what the planner decides, the deployer carries out and `albatross plan` prints.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use albatross_model::observed::Read;
use albatross_model::{
    Action, Attributes, Binding, HealthCheck, IpAddressType, KeyPair, Listener, ListenerToken, LoadBalancer,
    LoadBalancerToken, ObjectName, Permission, Referent, ResourceKey, ResourceKind, Rule, SecurityGroup,
    SecurityGroupToken, SubnetMapping, Switch, Tags, TargetGroup, TargetGroupToken, Token, ValidationRecord,
};
use serde::Serialize;

/// What can be done for a stack from what is known now. It is safe to carry out any part of it, in any
/// order that `after` allows. Planning again afterwards gives the next steps, and at last nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// The reads whose answer could add to the plan.
    pub reads: BTreeSet<Read>,
    pub notices: Vec<Notice>,
    pub holds: Vec<Hold>,
    /// The model's resources that are not yet as wanted, tags and numbering apart.
    pub pending: BTreeSet<ResourceKey>,
    /// The live resources that need no attribute written or reset.
    pub attributes_in_place: BTreeSet<ResourceKey>,
    /// Changes to the routes are left out until a restriction is known to be in force.
    pub awaits_restriction: bool,
    /// By ARN, the load balancers that go as soon as no accelerator has them, each with its successor if that exists.
    pub outgoing: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub resource: ResourceKey,
    pub op: Op,
    /// The indexes of the earlier changes that must have succeeded.
    pub after: Vec<usize>,
    /// It takes away something that may be serving.
    pub destructive: bool,
    /// The IDs of the target groups that it attaches, without traffic, so that they can turn healthy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<String>,
}

/// Something that the owner should know, and that stops nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Notice {
    pub resource: ResourceKey,
    pub message: String,
    /// The plan will disturb requests, so the owner must be told before it is carried out.
    pub disruptive: bool,
}

/// A change that is not made until a person acts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hold {
    pub resource: ResourceKey,
    pub reason: HoldReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum HoldReason {
    /// A load balancer would be replaced or deleted while its owner stays.
    NeedsConsent,
    DeletionProtection,
    /// At the rule quota, no order of writes keeps authentication in front of every request.
    RuleQuota,
    /// Requests would go from a working backend to one that has no target.
    NoTargets,
    /// A new security group or health check would find the backends closed.
    NoBackendRule,
    LoadBalancerFailed,
}

/// Marks a [`Token`] for a listener rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleKind {}

impl Referent for RuleKind {
    const TYPE: &'static str = "AWS::ElasticLoadBalancingV2::ListenerRule";
    const FIELD: &'static str = "ruleARN";
}

pub type RuleToken = Token<RuleKind>;

/// One AWS write, one write to a binding, or a wait.
///
/// A token is a literal unless an earlier change of the same plan creates its resource. The `tags` of a
/// `spec` that is created are complete. Its attributes, capacity, PrivateLink enforcement, SNI
/// certificates and inbound rules are left empty, as ops of their own set them. An OIDC action whose
/// secret is unknown keeps the one that AWS has.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "op", rename_all_fields = "camelCase")]
pub enum Op {
    CreateSecurityGroup {
        spec: SecurityGroup,
    },
    AuthorizeIngress {
        group: SecurityGroupToken,
        permissions: BTreeSet<Permission>,
    },
    RevokeIngress {
        id: String,
        permissions: BTreeSet<Permission>,
    },
    DeleteSecurityGroup {
        id: String,
    },

    CreateLoadBalancer {
        spec: Box<LoadBalancer>,
    },
    SetSecurityGroups {
        load_balancer: LoadBalancerToken,
        groups: Vec<SecurityGroupToken>,
        enforce_on_private_link: Option<Switch>,
    },
    SetSubnets {
        arn: String,
        subnets: Vec<SubnetMapping>,
        source_nat: Option<Switch>,
        ip_address_type: Option<IpAddressType>,
    },
    SetIpAddressType {
        arn: String,
        ip_address_type: IpAddressType,
    },
    /// With no pool, removes the IPv4 one.
    ModifyIpPools {
        arn: String,
        ipv4_pool: Option<String>,
    },
    ModifyLoadBalancerAttributes {
        load_balancer: LoadBalancerToken,
        attributes: Attributes,
    },
    /// 0 units give the reservation up.
    ModifyCapacity {
        arn: String,
        units: i32,
    },
    DeleteLoadBalancer {
        arn: String,
    },

    CreateListener {
        spec: Box<Listener>,
    },
    /// Sets the protocol and the TLS settings that `spec` has, and its default actions unless empty.
    ModifyListener {
        arn: String,
        spec: Box<Listener>,
    },
    /// A ModifyListener call with nothing but the default actions.
    SetDefaultActions {
        listener: ListenerToken,
        actions: Vec<Action>,
    },
    ModifyListenerAttributes {
        listener: ListenerToken,
        attributes: Attributes,
    },
    AddCertificate {
        listener: ListenerToken,
        certificate: String,
    },
    RemoveCertificate {
        arn: String,
        certificate: String,
    },
    DeleteListener {
        arn: String,
    },

    CreateRule {
        spec: Rule,
    },
    /// Sets the actions, conditions and transforms. `reset_transforms` says that the rule had some and
    /// `spec` has none.
    ModifyRule {
        arn: String,
        spec: Rule,
        reset_transforms: bool,
    },
    SetRulePriorities {
        priorities: Vec<(RuleToken, u16)>,
    },
    DeleteRule {
        arn: String,
    },

    CreateTargetGroup {
        spec: Box<TargetGroup>,
    },
    ModifyHealthCheck {
        arn: String,
        health_check: HealthCheck,
    },
    ModifyTargetGroupAttributes {
        target_group: TargetGroupToken,
        attributes: Attributes,
    },
    /// Registers an ALB in a target group of type `alb`.
    RegisterAlb {
        target_group: TargetGroupToken,
        load_balancer: LoadBalancerToken,
        port: u16,
    },
    DeregisterAlb {
        arn: String,
        load_balancer: String,
        port: u16,
    },
    DeleteTargetGroup {
        arn: String,
    },

    /// `id` is a security group's ID if `kind` says so, and else an ARN. Holds only what changes.
    AddTags {
        kind: ResourceKind,
        id: String,
        tags: Tags,
    },
    RemoveTags {
        kind: ResourceKind,
        id: String,
        keys: Vec<String>,
    },

    /// An empty `web_acl` detaches.
    SetWebAcl {
        load_balancer: LoadBalancerToken,
        web_acl: String,
    },
    /// An empty `web_acl` detaches.
    SetClassicWebAcl {
        load_balancer: LoadBalancerToken,
        web_acl: String,
    },
    CreateProtection {
        arn: String,
        name: String,
    },
    DeleteProtection {
        arn: String,
        protection_id: String,
    },

    /// Makes a new certificate, with these tags.
    ImportCertificate {
        pair: Box<KeyPair>,
        tags: Tags,
    },
    ReimportCertificate {
        arn: String,
        pair: Box<KeyPair>,
    },
    /// ACM makes one certificate for each `token` within an hour.
    RequestCertificate {
        subject: String,
        names: Vec<String>,
        authority: Option<String>,
        token: String,
        tags: Tags,
    },
    CreateValidationRecord {
        zone_id: String,
        record: ValidationRecord,
    },
    DeleteCertificate {
        arn: String,
    },

    CreateBinding {
        binding: Box<Binding>,
    },
    UpdateBinding {
        binding: Box<Binding>,
    },
    DeleteBinding {
        name: ObjectName,
    },

    /// No change comes after a wait: what follows it is planned once it is over.
    Wait {
        wait: Wait,
    },
}

/// Something that time will bring.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Wait {
    pub until: Until,
    /// The name of the target group, binding or load balancer. For [`Until::Registered`], with its kind.
    pub subject: String,
    /// How long to wait before going on regardless.
    #[serde(skip)]
    pub limit: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Until {
    /// A backend that is to take over requests has a target. Past its limit the change is held.
    Registered,
    /// A target group that is to take over requests has healthy targets.
    Healthy,
    /// Every node of the load balancer has stopped using a target group. Only the limit ends it.
    Unused,
    /// An old target group's targets have finished their requests.
    Drained,
    /// A binding's backend rules admit the security group that a load balancer is about to get.
    BindingReady,
    BindingGone,
    /// A load balancer has left the state `provisioning`.
    Provisioned,
    /// A load balancer is no longer an endpoint of an accelerator.
    EndpointMoved,
}

/// What a create call answered. Other ops have the default one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// The new resource's ARN, or the ID of a security group or of a Shield protection.
    pub id: String,
    /// Of a load balancer.
    pub dns_name: String,
    /// Of a load balancer.
    pub provisioning: bool,
}

/// The ARNs and IDs of what a plan's changes have created so far.
#[derive(Clone, Debug, Default)]
pub struct Outputs(BTreeMap<ResourceKey, String>);

impl Outputs {
    /// Notes what `change` created, if it creates anything.
    pub fn record(&mut self, change: &Change, output: &Output) {
        if change.op.creates() {
            self.0.insert(change.resource.clone(), output.id.clone());
        }
    }

    pub(crate) fn insert(&mut self, resource: ResourceKey, id: &str) {
        self.0.insert(resource, id.to_owned());
    }

    pub(crate) fn get(&self, resource: &ResourceKey) -> Option<&String> {
        self.0.get(resource)
    }
}
