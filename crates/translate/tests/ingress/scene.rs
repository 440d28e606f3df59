//! A cluster and a cloud in memory, around the group `edge` in the namespace `shop`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_model::facts::{Answer, IssuedCertificate, Query, SecretData, Subnet};
use albatross_model::observed::{
    LiveListener, LiveLoadBalancer, LiveRule, LiveSecurityGroup, LiveTargetGroup,
};
use albatross_model::{
    Action, Facts, Hidden, Listener, Model, ObjectName, Observed, Rule, Settings, Source, StackId, Token,
};
use albatross_translate::ingress::{Class, Contribution, GroupBuild, Member, Outcome, build_group, classify};
use albatross_translate::{Problem, Severity, Snapshot};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use serde_json::{Value, json};

pub const PREFIX: &str = "alb.ingress.kubernetes.io/";
pub const HTTPS: (&str, &str) = ("certificate-arn", "arn:cert");
pub const BOTH_PORTS: (&str, &str) = ("listen-ports", r#"[{"HTTP":80},{"HTTPS":443}]"#);
pub const OIDC: (&str, &str) = (
    "auth-idp-oidc",
    r#"{"issuer":"https://id","authorizationEndpoint":"https://id/a","tokenEndpoint":"https://id/t",
        "userInfoEndpoint":"https://id/u","secretName":"login"}"#,
);

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// Reads `name` or `namespace/name`.
pub fn name(name: &str) -> ObjectName {
    let (namespace, name) = name.split_once('/').unwrap_or(("shop", name));
    ObjectName::new(namespace, name)
}

fn key(name: &ObjectName) -> String {
    if name.namespace == "shop" { name.name.clone() } else { name.to_string() }
}

fn annotations(pairs: Pairs) -> BTreeMap<String, String> {
    let key = |name: &str| if name.contains('/') { name.to_owned() } else { format!("{PREFIX}{name}") };
    pairs.iter().map(|(name, value)| (key(name), (*value).to_owned())).collect()
}

/// Reads `service`, `service:port` or `@action`.
pub fn backend(text: &str) -> Value {
    let (name, port) = match text.strip_prefix('@') {
        Some(action) => (action, "use-annotation"),
        None => text.split_once(':').unwrap_or((text, "80")),
    };
    let port = port.parse::<u16>().map_or_else(|_| json!({"name": port}), |number| json!({"number": number}));
    json!({"service": {"name": name, "port": port}})
}

/// One entry of `spec.rules`. A path is `Type /path backend`.
pub fn rule(host: &str, paths: &[&str]) -> Value {
    let path = |text: &&str| {
        let words: Vec<_> = text.split(' ').collect();
        json!({"pathType": words[0], "path": words[1], "backend": backend(words[2])})
    };
    json!({"host": host, "http": {"paths": paths.iter().map(path).collect::<Vec<_>>()}})
}

pub fn subnet(id: &str, zone: &str, tags: Pairs) -> Subnet {
    Subnet {
        id: id.to_owned(),
        zone: zone.to_owned(),
        locale: "availability-zone".to_owned(),
        cidr: None,
        ipv6_cidrs: vec!["2001:db8::/64".parse().unwrap()],
        free_addresses: None,
        tags: tags.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect(),
    }
}

pub fn secret(version: &str, data: Pairs) -> Answer {
    let data = data.iter().map(|(key, value)| ((*key).to_owned(), Hidden::new(*value))).collect();
    Answer::Secret(Some(SecretData { version: version.to_owned(), labels: BTreeMap::new(), data }))
}

pub struct Scene {
    pub settings: Settings,
    pub objects: Snapshot,
    pub ingresses: BTreeMap<String, Ingress>,
    pub records: BTreeMap<String, Contribution>,
    /// The members that have been deployed, with or without a record.
    pub served: BTreeSet<String>,
    pub held: BTreeMap<String, Problem>,
    pub subnets: Vec<Subnet>,
    /// These stand in for the usual answers.
    pub answers: BTreeMap<Query, Answer>,
    pub live: Observed,
}

impl Scene {
    /// Has the class `alb`, and the Services `web`, `api` and `dev/web`.
    pub fn new() -> Self {
        let (public, private) = (("kubernetes.io/role/elb", "1"), ("kubernetes.io/role/internal-elb", ""));
        let mut scene = Self {
            settings: Settings { cluster_name: "prod".to_owned(), ..Settings::default() },
            objects: Snapshot::default(),
            ingresses: BTreeMap::new(),
            records: BTreeMap::new(),
            served: BTreeSet::new(),
            held: BTreeMap::new(),
            subnets: vec![
                subnet("subnet-public-b", "b", &[public, ("Name", "dmz")]),
                subnet("subnet-public-a", "a", &[public, ("Name", "dmz")]),
                subnet("subnet-private-b", "b", &[private]),
                subnet("subnet-private-a", "a", &[private]),
            ],
            answers: BTreeMap::new(),
            live: Observed::default(),
        };
        scene.class("alb", None).service("web", &[]).service("api", &[]).service("dev/web", &[]);
        scene
    }

    /// With the one Ingress `a`.
    pub fn with(pairs: Pairs) -> Self {
        let mut scene = Self::new();
        scene.ingress("a", pairs);
        scene
    }

    pub fn class(&mut self, name: &str, params: Option<Value>) -> &mut Self {
        let mut class = json!({"metadata": {"name": name}, "spec": {"controller": "ingress.k8s.aws/alb"}});
        if let Some(spec) = params {
            class["spec"]["parameters"] =
                json!({"apiGroup": "elbv2.k8s.aws", "kind": "IngressClassParams", "name": name});
            let params = IngressClassParams::new(name, serde_json::from_value(spec).unwrap());
            self.objects.class_params.insert(name.to_owned(), Arc::new(params));
        }
        self.objects
            .ingress_classes
            .insert(name.to_owned(), Arc::new(serde_json::from_value(class).unwrap()));
        self
    }

    /// Sets an annotation of albatross's own on a class.
    pub fn term(&mut self, class: &str, name: &str, value: &str) -> &mut Self {
        let class = Arc::make_mut(self.objects.ingress_classes.get_mut(class).unwrap());
        class
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(format!("albatross/{name}"), value.to_owned());
        self
    }

    pub fn service(&mut self, service: &str, pairs: Pairs) -> &mut Self {
        let ObjectName { namespace, name: own } = name(service);
        let object = json!({
            "metadata": {"namespace": namespace, "name": own, "uid": service, "annotations": annotations(pairs)},
            "spec": {"type": "NodePort", "ports": [
                {"name": "http", "port": 80, "targetPort": 8080, "nodePort": 30080},
                {"name": "admin", "port": 90, "targetPort": 9090, "nodePort": 30090},
                {"name": "named", "port": 70, "targetPort": "inner"},
            ]},
        });
        self.objects.services.insert(name(service), Arc::new(serde_json::from_value(object).unwrap()));
        self
    }

    pub fn service_mut(&mut self, service: &str) -> &mut Service {
        Arc::make_mut(self.objects.services.get_mut(&name(service)).unwrap())
    }

    /// Adds or replaces an Ingress that sends `/<its name>` to `web`.
    pub fn ingress(&mut self, name: &str, pairs: Pairs) -> &mut Self {
        self.routed(name, pairs, &[rule("", &[&format!("Exact /{name} web")])])
    }

    pub fn routed(&mut self, name: &str, pairs: Pairs, rules: &[Value]) -> &mut Self {
        self.specified(name, pairs, json!({"rules": rules}))
    }

    pub fn specified(&mut self, name: &str, pairs: Pairs, mut spec: Value) -> &mut Self {
        spec.as_object_mut().unwrap().entry("ingressClassName").or_insert(json!("alb"));
        let annotations = annotations(&[&[("group.name", "edge")], pairs].concat());
        let ObjectName { namespace, name: own } = self::name(name);
        let ingress = json!({"metadata": {"namespace": namespace, "name": own, "annotations": annotations}, "spec": spec});
        self.ingresses.insert(name.to_owned(), serde_json::from_value(ingress).unwrap());
        self
    }

    pub fn classify(&self, name: &str) -> Class {
        classify(&self.ingresses[name], &self.objects, &self.settings)
    }

    /// Builds the group of the first Ingress, answering its queries as the controller would.
    pub fn build(&self) -> Built {
        let memberships: Vec<_> = (self.ingresses.keys())
            .map(|name| match self.classify(name) {
                Class::Ours(membership) => membership,
                other => panic!("{name} is {other:?}"),
            })
            .collect();
        let members: Vec<_> = (self.ingresses.iter().zip(&memberships).rev())
            .map(|((name, ingress), membership)| Member {
                ingress,
                params: membership.params.as_deref(),
                last_good: self.records.get(name),
                may_be_live: self.served.contains(name),
                held: self.held.get(name).cloned(),
            })
            .collect();
        let (mut facts, mut rounds) = (Facts::new("vpc-1"), Vec::new());
        loop {
            match build_group(
                &self.settings,
                &memberships[0].stack,
                &members,
                &self.objects,
                &facts,
                &self.live,
            ) {
                Ok(group) => {
                    return Built { json: serde_json::to_value(&group.model).unwrap(), group, rounds };
                }
                Err(needs) => {
                    assert!(!needs.is_empty() && facts.queries().all(|query| !needs.contains(query)));
                    needs.iter().for_each(|query| facts.insert(query.clone(), self.answer(query)));
                    rounds.push(needs.into_iter().collect());
                }
            }
        }
    }

    /// Builds, makes the model live and stores the records, by way of JSON as after a restart.
    pub fn deploy(&mut self) -> Built {
        let built = self.build();
        for (name, member) in &built.group.members {
            if let Outcome::Current(contribution) = &member.outcome {
                let stored = serde_json::from_str(&serde_json::to_string(contribution).unwrap()).unwrap();
                assert_eq!(stored, **contribution);
                self.records.insert(key(name), stored);
                self.served.insert(key(name));
            }
        }
        self.live = observed(built.model());
        built
    }

    /// As another controller would leave things: live, but with no records.
    pub fn hand_over(&mut self) -> Built {
        let built = self.deploy();
        self.records.clear();
        built
    }

    pub fn answer(&self, query: &Query) -> Answer {
        let unless_missing =
            |name: &str, id: String| Answer::Ids(if name.contains("missing") { vec![] } else { vec![id] });
        let certificate = |arn: &str, name: &str| IssuedCertificate {
            arn: arn.to_owned(),
            names: vec![name.to_owned()],
            ..<_>::default()
        };
        self.answers.get(query).cloned().unwrap_or_else(|| match query {
            Query::Subnets => Answer::Subnets(self.subnets.clone().into()),
            Query::PublicSubnets => {
                Answer::Ids(vec!["subnet-public-a".to_owned(), "subnet-public-b".to_owned()])
            }
            Query::SecurityGroupWithId(id) => unless_missing(id, id.clone()),
            Query::SecurityGroupsNamed(name) => unless_missing(name, format!("sg-of-{name}")),
            Query::TrustStoreNamed(name) | Query::TargetGroupNamed(name) | Query::WebAclNamed(name) => {
                unless_missing(name, format!("arn:{name}"))
            }
            Query::Certificates | Query::KnownCertificates => Answer::Certificates(
                [certificate("arn:wild", "*.example.com"), certificate("arn:exact", "www.example.com")]
                    .into(),
            ),
            Query::Secret(name) if name.name == "login" => {
                secret("v1", &[("clientID", "id"), ("clientSecret", "hush")])
            }
            Query::ManagedCertificate(spec) => Answer::ManagedCertificate(
                albatross_model::CertificateStatus::future(spec, <_>::default()).into(),
            ),
            Query::Quotas => Answer::Quotas(Default::default()),
            Query::Secret(_) => Answer::Secret(None),
            Query::BackendSecurityGroup | Query::ExistingBackendSecurityGroup => {
                Answer::Ids(vec!["sg-backend".to_owned()])
            }
            other => panic!("an Ingress has no use for {other:?}"),
        })
    }
}

/// Here a target group's ARN is its resource ID.
fn by_arn(actions: &[Action]) -> Vec<Action> {
    let mut actions = actions.to_vec();
    for token in actions.iter_mut().flat_map(Action::target_groups_mut) {
        *token = token.resource_id().map_or(token.clone(), Token::literal);
    }
    actions
}

pub fn observed(model: &Model) -> Observed {
    let tags = |id: &str, own: &BTreeMap<_, _>| {
        own.clone().into_iter().chain(model.id.tracking_tags("prod", id)).collect()
    };
    let load_balancers = model.load_balancers.iter().rev().map(|(id, spec)| {
        let listeners = model.listeners_of(id).into_iter().map(|(id, spec)| LiveListener {
            arn: id.clone(),
            spec: Listener { default_actions: by_arn(&spec.default_actions), ..spec.clone() },
            rules: (model.rules_of(id).into_iter())
                .map(|(id, rule)| LiveRule {
                    arn: id.clone(),
                    spec: Rule { actions: by_arn(&rule.actions), ..rule.clone() },
                    tags: None,
                })
                .collect(),
            tags: None,
            attributes: None,
            sni_certificates: None,
        });
        let live = LiveLoadBalancer::new(id.clone(), String::new(), spec.clone(), tags(id, &spec.tags));
        LiveLoadBalancer { listeners: listeners.collect(), ..live }
    });
    let target_groups = model.target_groups.iter().map(|(id, spec)| LiveTargetGroup {
        arn: id.clone(),
        spec: spec.clone(),
        tags: tags(id, &spec.tags),
        attributes: None,
        targets: None,
    });
    let security_groups = (model.security_groups.values())
        .map(|group| LiveSecurityGroup { ingress: group.ingress.clone(), ..LiveSecurityGroup::default() });
    Observed {
        security_groups: security_groups.collect(),
        load_balancers: load_balancers.rev().collect(),
        target_groups: target_groups.collect(),
        ..Observed::default()
    }
}

pub struct Built {
    pub group: GroupBuild,
    pub json: Value,
    /// The queries of each round.
    pub rounds: Vec<Vec<Query>>,
}

impl Built {
    pub fn model(&self) -> &Model {
        self.group.model.as_ref().unwrap_or_else(|| panic!("no model: {:#?}", self.group.members))
    }

    pub fn stack(&self) -> &StackId {
        &self.model().id
    }

    /// The value at `<resource> <pointer>` in the model's JSON, or null.
    pub fn at(&self, path: &str) -> Value {
        let (resource, pointer) = path.split_once(' ').unwrap_or((path, ""));
        let (kind, id) = match resource {
            "alb" => ("::LoadBalancer", "LoadBalancer"),
            "nlb" => ("::LoadBalancer", "FrontendNlb"),
            "sg" => ("::SecurityGroup", "ManagedLBSecurityGroup"),
            "tg" => ("::TargetGroup", "shop/a-web:80"),
            "nlb-tg" => ("::TargetGroup", "FrontendNlb-tg-TCP-80"),
            "binding" => ("::TargetGroupBinding", "shop/a-web:80"),
            "waf" => ("WAFv2::WebACLAssociation", "LoadBalancer"),
            "classic-waf" => ("WAFRegional::WebACLAssociation", "LoadBalancer"),
            "shield" => ("::Protection", "LoadBalancer"),
            id if id.contains('/') => ("::TargetGroup", id),
            id if id.contains(':') => ("::ListenerRule", id),
            id => ("::Listener", id),
        };
        let mut types = self.json["resources"].as_object().into_iter().flatten();
        let spec =
            types.find(|(name, _)| name.ends_with(kind)).map_or(&Value::Null, |(_, all)| &all[id]["spec"]);
        spec.pointer("/template/spec").unwrap_or(spec).pointer(pointer).cloned().unwrap_or_default()
    }

    /// Each rule of a listener as its hosts and paths, by priority.
    pub fn rules(&self, port: u16) -> Vec<String> {
        let describe = |(id, _): (&String, _)| {
            let conditions = self.at(&format!("{id} /conditions"));
            let configs = conditions
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|one| [&one["hostHeaderConfig"], &one["pathPatternConfig"]]);
            let values = configs.flat_map(|config| config.as_object()).flat_map(|config| config.values());
            values
                .flat_map(|list| list.as_array().unwrap())
                .map(|text| text.as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.model().rules_of(&port.to_string()).into_iter().map(describe).collect()
    }

    /// What the managed security group lets in on a port.
    pub fn sources(&self, port: u16) -> Vec<String> {
        let all = self.model().security_groups.values().flat_map(|group| &group.ingress);
        let on_port = all.filter(|one| one.from_port == Some(port.into()));
        on_port
            .map(|one| match &one.source {
                Source::Cidr(cidr) => cidr.to_string(),
                Source::PrefixList(id) | Source::Group(id) => id.clone(),
            })
            .collect()
    }

    pub fn notices(&self, member: &str) -> Vec<String> {
        self.group.members[&name(member)].notices.iter().map(ToString::to_string).collect()
    }

    #[track_caller]
    pub fn assert_notice(&self, member: &str, text: &str) {
        let found = self.notices(member);
        assert!(found.iter().any(|line| line.contains(text)), "no notice has {text:?}: {found:#?}");
    }

    /// As in `a=current b=last-good c=absent`.
    pub fn outcomes(&self) -> String {
        let outcomes = self.group.members.iter().map(|(name, member)| match member.outcome {
            Outcome::Current(_) => format!("{}=current", key(name)),
            Outcome::LastGood => format!("{}=last-good", key(name)),
            Outcome::Absent => format!("{}=absent", key(name)),
        });
        outcomes.collect::<Vec<_>>().join(" ")
    }

    pub fn problems(&self, member: &str, severity: Severity) -> Vec<String> {
        let all = self.group.members[&name(member)].problems.iter();
        all.filter(|problem| problem.severity == severity).map(ToString::to_string).collect()
    }

    #[track_caller]
    pub fn assert_refused(&self, member: &str, text: &str) {
        let found = self.problems(member, Severity::Refusal);
        assert!(found.iter().any(|line| line.contains(text)), "no refusal has {text:?}: {found:#?}");
        assert!(!matches!(self.group.members[&name(member)].outcome, Outcome::Current(_)));
    }

    #[track_caller]
    pub fn assert_warned(&self, member: &str, text: &str) {
        let found = self.problems(member, Severity::Warning);
        assert!(found.iter().any(|line| line.contains(text)), "no warning has {text:?}: {found:#?}");
        assert_eq!(self.problems(member, Severity::Refusal), [""; 0]);
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        let problems = self.group.members.values().flat_map(|member| &member.problems);
        assert_eq!(problems.map(ToString::to_string).collect::<Vec<_>>(), [""; 0]);
    }
}
