//! Decides what goes and what is spared. No I/O.

use std::collections::BTreeMap;

use albatross_aws::{Survey, Surveyed, SurveyedRule};
use albatross_model::{CertificateKey, ResourceKind, Source, StackId, Tags, tags};
use albatross_plan::Op;
use albatross_plan::binding::rules::is_marked;
use serde::Serialize;

use crate::describe;

const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";
const IN_TREE_SERVICE: &str = "kubernetes.io/service-name";
/// Starts the description of each rule that Kubernetes' own AWS provider adds for an NLB.
const IN_TREE_RULE: &str = "kubernetes.io/rule/nlb/";

/// Why a resource is listed, and why it stays if it does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub why: String,
    pub spared: Option<String>,
}

impl Verdict {
    pub fn new(why: String) -> Self {
        Self { why, spared: None }
    }
}

/// In the order in which they can be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    #[strum(serialize = "accelerator")]
    Accelerator,
    #[strum(serialize = "load balancer")]
    LoadBalancer,
    #[strum(serialize = "listener rule")]
    ListenerRule,
    #[strum(serialize = "backend rule")]
    BackendRule,
    #[strum(serialize = "target group")]
    TargetGroup,
    #[strum(serialize = "security group")]
    SecurityGroup,
    #[strum(serialize = "certificate")]
    Certificate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Found,
    Spared,
    Deleted,
    Blocked,
}

#[derive(Clone, Debug, Serialize)]
pub struct Item {
    pub kind: Kind,
    /// An ARN or a security group's ID; for a rule, that of its group.
    pub id: String,
    pub name: String,
    pub why: String,
    pub state: State,
    /// Why it is spared or blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub because: Option<String>,
    /// Unset for an accelerator, which takes several calls.
    #[serde(skip)]
    pub delete: Option<Op>,
}

impl Item {
    pub fn new(kind: Kind, id: &str, name: String, verdict: Verdict, delete: Option<Op>) -> Self {
        let state = if verdict.spared.is_some() { State::Spared } else { State::Found };
        Self { kind, id: id.to_owned(), name, why: verdict.why, state, because: verdict.spared, delete }
    }
}

/// Whether a resource with these tags was made by the load balancing of `cluster`.
pub fn left_by(cluster: &str, tags: &Tags) -> Option<Verdict> {
    let spared = spared_by_tags(cluster, tags);
    let (backend_key, backend_value) = tags::BACKEND_SECURITY_GROUP;
    let owner = if tags::is_of_cluster(tags, cluster) {
        match StackId::from_tags(tags, cluster) {
            Some(StackId::Existing(class)) => format!("IngressClass {class}"),
            Some(stack) => describe::stack(&stack),
            _ if tags.get(backend_key).is_some_and(|value| value == backend_value) => {
                "all load balancers".to_owned()
            }
            _ if let Some(secret) = CertificateKey::secret_in(tags) => format!("Secret {secret}"),
            // People add the cluster's tag to their own resources, to satisfy an IAM policy.
            _ => {
                let spared = Some("it has no stack tag, so no controller made it".to_owned());
                return Some(Verdict { why: format!("tagged for cluster {cluster}"), spared });
            }
        }
    } else {
        tags.get(&tags::kubernetes_cluster_key(cluster))?;
        format!("Service {} by the in-tree provider", tags.get(IN_TREE_SERVICE)?)
    };
    Some(Verdict { why: format!("made for {owner}"), spared })
}

pub fn spared_by_tags(cluster: &str, tags: &Tags) -> Option<String> {
    if tags.contains_key(tags::RETAINED) {
        return Some(format!("it is tagged {}", tags::RETAINED));
    }
    let own_key = tags::kubernetes_cluster_key(cluster);
    if let Some(value) = tags.get(&own_key).filter(|value| *value != "owned") {
        return Some(format!("it is tagged {own_key}={value}"));
    }
    other_cluster(cluster, tags).map(|other| format!("it is tagged for cluster {other} too"))
}

fn other_cluster<'a>(cluster: &str, tags: &'a Tags) -> Option<&'a str> {
    let by_key = tags.keys().filter_map(|key| key.strip_prefix(CLUSTER_TAG_PREFIX));
    let by_value = [tags::CLUSTER, tags::LEGACY_CLUSTER].into_iter().filter_map(|key| tags.get(key));
    by_key.chain(by_value.map(String::as_str)).find(|name| *name != cluster)
}

/// The resources that have a verdict, and the backend rules that go with them, in the order of deletion.
/// With `gone`, every backend rule of that cluster is listed.
pub fn items(survey: &Survey, mut verdicts: BTreeMap<String, Verdict>, gone: Option<&String>) -> Vec<Item> {
    let goes = |verdicts: &BTreeMap<String, Verdict>, id: &str| {
        verdicts.get(id).is_some_and(|it| it.spared.is_none())
    };
    // An existing-listener stack's target groups are freed by deleting its rules, while their load balancer stays.
    let is_on_existing =
        |one: &&Surveyed| one.tags.contains_key(&StackId::Existing(String::new()).resource_tag_key());
    for resource in survey.resources.iter().filter(|one| !is_on_existing(one)) {
        // A certificate's users can be outside the VPC.
        let exists =
            |user: &str| resource.kind == ResourceKind::Certificate || resource_with(survey, user).is_some();
        let user = resource.users.iter().find(|user| !goes(&verdicts, user) && exists(user));
        if let (Some(user), Some(verdict)) = (user, verdicts.get_mut(&resource.id)) {
            verdict
                .spared
                .get_or_insert_with(|| format!("load balancer {} stays, and uses it", name_of(survey, user)));
        }
    }
    let rules = survey.rules.iter().filter(|rule| !goes(&verdicts, &rule.group));
    let mut items: Vec<_> = rules.filter_map(|rule| rule_item(survey, &verdicts, rule, gone)).collect();
    items.extend(survey.resources.iter().filter_map(|resource| {
        let id = resource.id.clone();
        let (kind, delete) = match resource.kind {
            ResourceKind::LoadBalancer => (Kind::LoadBalancer, Op::DeleteLoadBalancer { arn: id }),
            ResourceKind::Rule => (Kind::ListenerRule, Op::DeleteRule { arn: id }),
            ResourceKind::TargetGroup => (Kind::TargetGroup, Op::DeleteTargetGroup { arn: id }),
            ResourceKind::Certificate => (Kind::Certificate, Op::DeleteCertificate { arn: id }),
            _ => (Kind::SecurityGroup, Op::DeleteSecurityGroup { id }),
        };
        Some(Item::new(
            kind,
            &resource.id,
            resource.name.clone(),
            verdicts.get(&resource.id)?.clone(),
            Some(delete),
        ))
    }));
    items.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    items
}

fn rule_item(
    survey: &Survey,
    verdicts: &BTreeMap<String, Verdict>,
    rule: &SurveyedRule,
    gone: Option<&String>,
) -> Option<Item> {
    if !is_marked(&rule.description) && !rule.description.starts_with(IN_TREE_RULE) {
        return None;
    }
    let source = match &rule.permission.source {
        Source::Group(id) => resource_with(survey, id),
        _ => None,
    };
    let in_tree_owner = rule.description.strip_prefix(IN_TREE_RULE).and_then(|rest| rest.split_once('='));
    let in_tree_owner = in_tree_owner.and_then(|(_, name)| {
        survey.resources.iter().find(|one| one.kind == ResourceKind::LoadBalancer && one.name == name)
    });
    let owner = source.or(in_tree_owner);
    let verdict = match owner.and_then(|owner| Some((owner, verdicts.get(&owner.id)?))) {
        Some((owner, verdict)) => Verdict {
            why: format!("lets in {}", owner.name),
            spared: verdict.spared.as_ref().map(|_| format!("{} stays", owner.name)),
        },
        None if in_tree_owner.is_some() => return None,
        None => unattributed(survey, verdicts, rule, source, gone?)?,
    };
    let delete = Op::RevokeIngress { id: rule.group.clone(), permissions: [rule.permission.clone()].into() };
    Some(Item::new(Kind::BackendRule, &rule.group, describe_rule(rule), verdict, Some(delete)))
}

/// A rule does not say which cluster made it, so only its group's tags can.
fn unattributed(
    survey: &Survey,
    verdicts: &BTreeMap<String, Verdict>,
    rule: &SurveyedRule,
    source: Option<&Surveyed>,
    cluster: &str,
) -> Option<Verdict> {
    let group = resource_with(survey, &rule.group)?;
    group.tags.get(&tags::kubernetes_cluster_key(cluster))?;
    if source.is_some_and(|source| other_cluster(cluster, &source.tags).is_some()) {
        return None;
    }
    let stays = |one: &&Surveyed| {
        one.kind == ResourceKind::LoadBalancer && verdicts.get(&one.id).is_some_and(|it| it.spared.is_some())
    };
    let in_use = survey
        .resources
        .iter()
        .find(stays)
        .map(|one| format!("load balancer {} stays, and may need it", one.name));
    let is_shared = spared_by_tags(cluster, &group.tags)
        .map(|why| format!("another cluster may have made it: for its group, {why}"));
    Some(Verdict {
        why: format!("made in a security group of cluster {cluster}"),
        spared: is_shared.or(in_use),
    })
}

pub fn describe_rule(rule: &SurveyedRule) -> String {
    let permission = &rule.permission;
    let ports = match (permission.from_port, permission.to_port) {
        (Some(from), Some(to)) if from != to => format!(" {from}-{to}"),
        (Some(port), _) => format!(" {port}"),
        _ => String::new(),
    };
    let source = match &permission.source {
        Source::Cidr(cidr) => cidr.to_string(),
        Source::Group(id) | Source::PrefixList(id) => id.clone(),
    };
    format!("{}{ports} from {source} in {}", permission.protocol, rule.group)
}

pub fn resource_with<'a>(survey: &'a Survey, id: &str) -> Option<&'a Surveyed> {
    survey.resources.iter().find(|one| one.id == id)
}

fn name_of<'a>(survey: &'a Survey, id: &'a str) -> &'a str {
    resource_with(survey, id).map_or(id, |one| &one.name)
}
