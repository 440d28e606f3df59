//! What can be asked of an [`Op`]: its name, its references, its nature.

use std::fmt;

use albatross_model::{Action, Binding, Peer, ResourceKey, ResourceKind, Token};

use crate::{Op, Outputs, Until, Wait};

/// An op refers to a resource that has not been created.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} does not exist yet")]
pub struct Unresolved(pub ResourceKey);

impl Op {
    /// The op with every token a literal.
    pub fn resolve(&self, outputs: &Outputs) -> Result<Op, Unresolved> {
        let mut op = self.clone();
        match op.fill(outputs).into_iter().next() {
            Some(resource) => Err(Unresolved(resource)),
            None => Ok(op),
        }
    }

    /// Resolves the tokens that `outputs` knows, and returns what the others refer to.
    pub(crate) fn fill(&mut self, outputs: &Outputs) -> Vec<ResourceKey> {
        use ResourceKind::{Listener, LoadBalancer, Rule, SecurityGroup, TargetGroup};
        let mut fill = Filler::new(outputs);
        match self {
            Self::AuthorizeIngress { group, .. } => fill.token(SecurityGroup, group),
            Self::CreateLoadBalancer { spec } => {
                spec.security_groups.iter_mut().for_each(|group| fill.token(SecurityGroup, group));
            }
            Self::SetSecurityGroups { load_balancer, groups, .. } => {
                fill.token(LoadBalancer, load_balancer);
                groups.iter_mut().for_each(|group| fill.token(SecurityGroup, group));
            }
            Self::ModifyLoadBalancerAttributes { load_balancer, .. }
            | Self::SetWebAcl { load_balancer, .. }
            | Self::SetClassicWebAcl { load_balancer, .. } => fill.token(LoadBalancer, load_balancer),
            Self::CreateListener { spec } | Self::ModifyListener { spec, .. } => {
                fill.token(LoadBalancer, &mut spec.load_balancer);
                fill.actions(&mut spec.default_actions);
            }
            Self::SetDefaultActions { listener, actions } => {
                fill.token(Listener, listener);
                fill.actions(actions);
            }
            Self::ModifyListenerAttributes { listener, .. } | Self::AddCertificate { listener, .. } => {
                fill.token(Listener, listener);
            }
            Self::CreateRule { spec } | Self::ModifyRule { spec, .. } => {
                fill.token(Listener, &mut spec.listener);
                fill.actions(&mut spec.actions);
            }
            Self::SetRulePriorities { priorities } => {
                priorities.iter_mut().for_each(|(rule, _)| fill.token(Rule, rule));
            }
            Self::ModifyTargetGroupAttributes { target_group, .. } => fill.token(TargetGroup, target_group),
            Self::RegisterAlb { target_group, load_balancer, .. } => {
                fill.token(TargetGroup, target_group);
                fill.token(LoadBalancer, load_balancer);
            }
            Self::CreateBinding { binding } | Self::UpdateBinding { binding } => fill.binding(binding),
            _ => {}
        }
        fill.missing
    }

    /// The AWS action that it calls, or else what it does.
    pub fn action(&self) -> &'static str {
        match self {
            Self::CreateSecurityGroup { .. } => "CreateSecurityGroup",
            Self::AuthorizeIngress { .. } => "AuthorizeSecurityGroupIngress",
            Self::RevokeIngress { .. } => "RevokeSecurityGroupIngress",
            Self::DeleteSecurityGroup { .. } => "DeleteSecurityGroup",
            Self::CreateLoadBalancer { .. } => "CreateLoadBalancer",
            Self::SetSecurityGroups { .. } => "SetSecurityGroups",
            Self::SetSubnets { .. } => "SetSubnets",
            Self::SetIpAddressType { .. } => "SetIpAddressType",
            Self::ModifyIpPools { .. } => "ModifyIpPools",
            Self::ModifyLoadBalancerAttributes { .. } => "ModifyLoadBalancerAttributes",
            Self::ModifyCapacity { .. } => "ModifyCapacityReservation",
            Self::DeleteLoadBalancer { .. } => "DeleteLoadBalancer",
            Self::CreateListener { .. } => "CreateListener",
            Self::ModifyListener { .. } | Self::SetDefaultActions { .. } => "ModifyListener",
            Self::ModifyListenerAttributes { .. } => "ModifyListenerAttributes",
            Self::AddCertificate { .. } => "AddListenerCertificates",
            Self::RemoveCertificate { .. } => "RemoveListenerCertificates",
            Self::DeleteListener { .. } => "DeleteListener",
            Self::CreateRule { .. } => "CreateRule",
            Self::ModifyRule { .. } => "ModifyRule",
            Self::SetRulePriorities { .. } => "SetRulePriorities",
            Self::DeleteRule { .. } => "DeleteRule",
            Self::CreateTargetGroup { .. } => "CreateTargetGroup",
            Self::ModifyHealthCheck { .. } => "ModifyTargetGroup",
            Self::ModifyTargetGroupAttributes { .. } => "ModifyTargetGroupAttributes",
            Self::RegisterAlb { .. } => "RegisterTargets",
            Self::DeregisterAlb { .. } => "DeregisterTargets",
            Self::DeleteTargetGroup { .. } => "DeleteTargetGroup",
            Self::AddTags { kind: ResourceKind::SecurityGroup, .. } => "CreateTags",
            Self::AddTags { .. } => "AddTags",
            Self::RemoveTags { kind: ResourceKind::SecurityGroup, .. } => "DeleteTags",
            Self::RemoveTags { .. } => "RemoveTags",
            Self::SetWebAcl { web_acl, .. } | Self::SetClassicWebAcl { web_acl, .. } => {
                if web_acl.is_empty() { "DisassociateWebACL" } else { "AssociateWebACL" }
            }
            Self::CreateProtection { .. } => "CreateProtection",
            Self::DeleteProtection { .. } => "DeleteProtection",
            Self::ImportCertificate { .. } | Self::ReimportCertificate { .. } => "ImportCertificate",
            Self::RequestCertificate { .. } => "RequestCertificate",
            Self::CreateValidationRecord { .. } => "ChangeResourceRecordSets",
            Self::DeleteCertificate { .. } => "DeleteCertificate",
            Self::CreateBinding { .. } => "CreateTargetGroupBinding",
            Self::UpdateBinding { .. } => "UpdateTargetGroupBinding",
            Self::DeleteBinding { .. } => "DeleteTargetGroupBinding",
            Self::Wait { .. } => "Wait",
        }
    }

    /// Whether it is a call to AWS.
    pub fn is_aws_write(&self) -> bool {
        !matches!(
            self,
            Self::CreateBinding { .. }
                | Self::UpdateBinding { .. }
                | Self::DeleteBinding { .. }
                | Self::Wait { .. }
        )
    }

    /// The listener or rule actions that it sets.
    pub fn actions(&self) -> &[Action] {
        match self {
            Self::CreateListener { spec } | Self::ModifyListener { spec, .. } => &spec.default_actions,
            Self::CreateRule { spec } | Self::ModifyRule { spec, .. } => &spec.actions,
            Self::SetDefaultActions { actions, .. } => actions,
            _ => &[],
        }
    }

    /// The ARNs of the certificates that it puts on a listener.
    pub fn certificates(&self) -> impl Iterator<Item = &String> {
        let (default, listed) = match self {
            Self::CreateListener { spec } | Self::ModifyListener { spec, .. } => {
                (spec.certificates.first(), None)
            }
            Self::AddCertificate { certificate, .. } => (None, Some(certificate)),
            _ => (None, None),
        };
        default.map(|one| &one.arn).into_iter().chain(listed)
    }

    pub fn is_tagging(&self) -> bool {
        matches!(self, Self::AddTags { .. } | Self::RemoveTags { .. })
    }

    /// Whether it makes a resource that tokens can refer to.
    pub fn creates(&self) -> bool {
        matches!(
            self,
            Self::CreateSecurityGroup { .. }
                | Self::CreateLoadBalancer { .. }
                | Self::CreateListener { .. }
                | Self::CreateRule { .. }
                | Self::CreateTargetGroup { .. }
        )
    }

    /// Whether it adds a certificate to ACM.
    pub fn makes_certificate(&self) -> bool {
        matches!(self, Self::ImportCertificate { .. } | Self::RequestCertificate { .. })
    }

    /// Whether it takes away something that may be serving.
    pub fn is_destructive(&self) -> bool {
        match self {
            Self::SetWebAcl { web_acl, .. } | Self::SetClassicWebAcl { web_acl, .. } => web_acl.is_empty(),
            _ => matches!(
                self,
                Self::RevokeIngress { .. }
                    | Self::DeleteSecurityGroup { .. }
                    | Self::DeleteLoadBalancer { .. }
                    | Self::RemoveCertificate { .. }
                    | Self::DeleteListener { .. }
                    | Self::DeleteRule { .. }
                    | Self::DeregisterAlb { .. }
                    | Self::DeleteTargetGroup { .. }
                    | Self::DeleteProtection { .. }
                    | Self::DeleteCertificate { .. }
                    | Self::DeleteBinding { .. }
            ),
        }
    }
}

/// Turns references into literals, and notes those that it cannot.
pub(crate) struct Filler<'a> {
    outputs: &'a Outputs,
    missing: Vec<ResourceKey>,
}

impl<'a> Filler<'a> {
    pub fn new(outputs: &'a Outputs) -> Self {
        Self { outputs, missing: Vec::new() }
    }

    pub fn token<K>(&mut self, kind: ResourceKind, token: &mut Token<K>) {
        let Some(id) = token.resource_id() else { return };
        let resource = ResourceKey::new(kind, id);
        match self.outputs.get(&resource) {
            Some(value) => *token = Token::literal(value),
            None => self.missing.push(resource),
        }
    }

    pub fn actions(&mut self, actions: &mut [Action]) {
        for group in actions.iter_mut().flat_map(Action::target_groups_mut) {
            self.token(ResourceKind::TargetGroup, group);
        }
    }

    pub fn binding(&mut self, binding: &mut Binding) {
        self.token(ResourceKind::TargetGroup, &mut binding.spec.target_group);
        let accesses = binding.spec.networking.iter_mut().flat_map(|networking| &mut networking.ingress);
        for peer in accesses.flat_map(|access| &mut access.from) {
            if let Peer::SecurityGroup { group } = peer {
                self.token(ResourceKind::SecurityGroup, group);
            }
        }
    }
}

/// Reads on from "waiting for".
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = &self.subject;
        match self.until {
            Until::Registered => write!(f, "{subject} to get a target"),
            Until::Healthy => write!(f, "the targets of target group {subject} to turn healthy"),
            Until::Unused => write!(f, "the load balancer to stop using target group {subject}"),
            Until::Drained => write!(f, "target group {subject} to drain"),
            Until::BindingReady => write!(f, "the backend rules of TargetGroupBinding {subject}"),
            Until::BindingGone => write!(f, "TargetGroupBinding {subject} to go"),
            Until::Provisioned => write!(f, "load balancer {subject} to be provisioned"),
            Until::EndpointMoved => write!(f, "{subject} to let go of its load balancer"),
        }
    }
}
