//! A settled group to its model.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{
    Action, AlbTarget, BackendAccess, BackendPort, Binding, BindingNetworking, BindingSpec,
    ClassicWebAclAssociation, Condition, ExistingAlb, FRONTEND_NLB_ID, HealthCheckPort, IpFamily,
    LOAD_BALANCER_ID, Listener, ListenerToken, LoadBalancerToken, MANAGED_SECURITY_GROUP_ID, Model,
    ObjectName, Peer, Permission, Protocol, Redirect, ResourceKey, ResourceKind, Rule, SecurityGroup,
    SecurityGroupToken, ShieldProtection, TargetGroup, TargetGroupToken, TargetType, Transport,
    WebAclAssociation, names, rule_id,
};

use super::agree::{Group, Included};
use super::frontend_nlb::{self, FrontendNlb};
use super::listeners::SettledListener;
use super::placement::Placed;
use super::settle::{BackendSource, Settled};
use super::stand_ins::StandIn;
use crate::ingress::Contribution;
use crate::ingress::contribution::{Backend, SecretVersion, Targets};
use crate::{tags, targets};

type Origins = BTreeMap<ResourceKey, Vec<ObjectName>>;

impl Group<'_> {
    /// Each of the `handovers` is the index of an included member, and that of one which gives way to it.
    pub fn assemble(
        &self,
        settled: &Settled,
        backend_group: Option<String>,
        handovers: &BTreeSet<(usize, usize)>,
    ) -> (Model, Origins) {
        let model = Model::empty(self.context.stack.clone());
        let mut assembly = Assembly { group: self, settled, handovers, model, origins: Origins::new() };
        let backend_group = backend_group.map(SecurityGroupToken::literal);
        let sources = match settled.backend_source {
            Some(BackendSource::Managed) => vec![SecurityGroupToken::to(MANAGED_SECURITY_GROUP_ID)],
            Some(BackendSource::ExistingAlb) => settled.alb.security_groups.clone(),
            Some(BackendSource::Shared) | None => Vec::from_iter(backend_group.clone()),
        };
        assembly.model.existing_alb = self.context.found.map(|found| ExistingAlb {
            arn: found.existing_alb.load_balancer.arn.clone(),
            priorities: Some(found.priorities.clone()),
        });

        let mut security_groups = match &settled.security_group_ids {
            Some(ids) => literals(ids),
            None => vec![assembly.add_managed_group()],
        };
        security_groups.extend(backend_group.filter(|shared| !security_groups.contains(shared)));
        if let Some(frontend_nlb) = &settled.frontend_nlb {
            assembly.add_frontend_nlb(frontend_nlb, &security_groups);
        }
        let alb = albatross_model::LoadBalancer { security_groups, ..settled.alb.clone() };
        assembly.model.load_balancers.insert(LOAD_BALANCER_ID.to_owned(), alb);
        assembly.credit(ResourceKind::LoadBalancer, LOAD_BALANCER_ID, |_| true);

        settled.listeners.values().for_each(|one| assembly.add_listener(one));
        for member in self.included.iter().filter(|member| settled.serves(member.used)) {
            // One that only answers challenges needs no other target group yet.
            let is_redirected =
                |port| settled.listeners.get(&port).is_some_and(|one| settled.redirects(&one.listener));
            let serves_all = !settled.serving_ports(member.used).all(is_redirected);
            let challenges = member.used.routes.iter().filter(|route| route.is_challenge);
            let of_challenges: BTreeSet<_> = challenges
                .flat_map(|route| &route.backend.action)
                .flat_map(Action::target_groups)
                .filter_map(|to| to.resource_id())
                .collect();
            for (id, targets) in
                member.used.targets.iter().filter(|(id, _)| serves_all || of_challenges.contains(id.as_str()))
            {
                assembly.add_targets(member, id, targets, &sources);
            }
        }
        assembly.add_protection();
        (assembly.model, assembly.origins)
    }
}

fn literals(ids: &[String]) -> Vec<SecurityGroupToken> {
    ids.iter().map(SecurityGroupToken::literal).collect()
}

struct Assembly<'a> {
    group: &'a Group<'a>,
    settled: &'a Settled,
    handovers: &'a BTreeSet<(usize, usize)>,
    model: Model,
    origins: Origins,
}

impl Assembly<'_> {
    fn credit(&mut self, kind: ResourceKind, id: &str, is_origin: impl Fn(&Contribution) -> bool) {
        // What only a sibling asks for concerns every member of this ALB.
        let askers = || self.group.included.iter().filter(|member| is_origin(member.used));
        let is_siblings = askers().next().is_some() && askers().all(|member| member.is_sibling);
        let origins = self.group.own().filter(|member| is_siblings || is_origin(member.used));
        self.origins.insert(ResourceKey::new(kind, id), origins.map(Included::name).collect());
    }

    /// A web ACL that only a refused member asks for is everyone's: none is applied until it is on.
    fn credit_or_all(&mut self, kind: ResourceKind, asks: impl Fn(&Contribution) -> bool) {
        let is_anyones = self.group.included.iter().any(|member| asks(member.used));
        self.credit(kind, LOAD_BALANCER_ID, |used| !is_anyones || asks(used));
    }

    fn add_managed_group(&mut self) -> SecurityGroupToken {
        let (cluster, stack) = (&self.group.context.settings.cluster_name, self.group.context.stack);
        let permissions = self.settled.open_ports().flat_map(|(port, listener)| {
            let port = Some(i32::from(port));
            let permit = move |source| Permission {
                protocol: "tcp".to_owned(),
                from_port: port,
                to_port: port,
                source,
            };
            listener.sources.iter().cloned().map(permit)
        });
        let group = SecurityGroup {
            name: names::for_stack(stack, &[cluster, stack]),
            description: SecurityGroup::MANAGED_DESCRIPTION.to_owned(),
            tags: self.settled.alb.tags.clone(),
            ingress: permissions.collect(),
        };
        self.model.security_groups.insert(MANAGED_SECURITY_GROUP_ID.to_owned(), group);
        self.credit(ResourceKind::SecurityGroup, MANAGED_SECURITY_GROUP_ID, |_| true);
        SecurityGroupToken::to(MANAGED_SECURITY_GROUP_ID)
    }

    fn add_listener(&mut self, settled: &SettledListener) {
        let mut listener = settled.listener.clone();
        let (port, id) = (listener.port, listener.port.to_string());
        if let Some(priorities) = &settled.priorities {
            self.add_rules(&listener, priorities.iter().copied(), priorities.len());
        } else if let Some(https_port) =
            self.settled.ssl_redirect.filter(|_| listener.protocol == Protocol::Http)
        {
            listener.default_actions = vec![Action::Redirect { config: Redirect::to_https(https_port, 301) }];
            if !self.settled.challengers.is_empty() {
                self.add_rules(&listener, 1..=u16::MAX, 0);
            }
        } else {
            let default = self
                .group
                .included_on(port)
                .find_map(|member| Some((member, member.used.default_backend.as_ref()?)));
            if let Some((member, _)) = default {
                self.origins.insert(albatross_model::default_action_key(&id), vec![member.name()]);
            }
            listener.default_actions = match default {
                Some((member, backend)) => self.actions(member, backend, None, listener.protocol),
                None => vec![Action::plain_response(404, None)],
            };
            self.add_rules(&listener, 1..=u16::MAX, usize::MAX);
        }
        self.credit(ResourceKind::Listener, &id, |used| used.ports.contains_key(&port));
        self.model.listeners.insert(id, listener);
    }

    fn add_rules(&mut self, listener: &Listener, priorities: impl Iterator<Item = u16>, room: usize) {
        let mut placed = self.group.place_routes(listener);
        placed.retain(|one| one.answers_challenge || !self.settled.redirects(listener));
        let mut stand_ins = self.group.stand_ins(self.settled, listener, &placed).rules;
        let mut spare = room.saturating_sub(placed.iter().filter(|one| one.is_kept()).count());
        let rule = |used: &Contribution, conditions, actions, transforms| Rule {
            listener: ListenerToken::to(listener.port.to_string()),
            priority: 0,
            actions,
            conditions,
            transforms,
            tags: tags::with_defaults(self.group.context.settings, &used.tags),
        };
        let mut rules = Vec::new();
        for at in 0..=placed.len() {
            for StandIn { member, conditions } in stand_ins.remove(&at).into_iter().flatten().take(spare) {
                spare -= 1;
                let stand_in =
                    rule(&Contribution::default(), conditions, vec![Action::stand_in()], Vec::new());
                rules.push((stand_in, vec![member.name()]));
            }
            let Some(Placed { member, route, .. }) = placed.get(at).filter(|one| one.is_kept()) else {
                continue;
            };
            let actions = self.actions(member, &route.backend, Some(&route.conditions), listener.protocol);
            // A member that gives way counts as applied only once this rule is, so that its word stands until then.
            let givers = self.handovers.range((member.index, 0)..=(member.index, usize::MAX));
            let givers =
                givers.filter_map(|(_, giver)| self.group.included.iter().find(|one| one.index == *giver));
            let origins = [*member].into_iter().chain(givers).map(Included::name).collect();
            rules.push((
                rule(member.used, route.conditions.clone(), actions, route.transforms.clone()),
                origins,
            ));
        }
        for (priority, (rule, origins)) in priorities.zip(rules) {
            let id = rule_id(listener.port, priority);
            self.origins.insert(ResourceKey::new(ResourceKind::Rule, &id), origins);
            self.model.rules.insert(id, Rule { priority, ..rule });
        }
    }

    /// `conditions` are unset for the default backend.
    fn actions(
        &self,
        member: &Included,
        backend: &Backend,
        conditions: Option<&[Condition]>,
        protocol: Protocol,
    ) -> Vec<Action> {
        let mut guard = backend.guard.clone().filter(|_| protocol == Protocol::Https);
        if let (Some(Action::AuthenticateOidc { config }), Some(wanted)) = (&mut guard, &backend.secret) {
            let secret =
                self.group.context.facts.secret(&ObjectName::new(member.name().namespace, &wanted.name));
            // A last good rule keeps the credentials that it had, which are known only while the Secret is unchanged.
            let secret = secret.ok().flatten().filter(|secret| secret.version == wanted.version);
            (config.client_id, config.client_secret) =
                secret.and_then(crate::alb::oidc::credentials).unwrap_or_default();
            config.secret_version = Some(wanted.version.clone());
            config.recorded_version =
                member.last_good.and_then(|good| recorded_version(good, conditions, wanted));
        }
        guard.into_iter().chain(backend.action_on(protocol).cloned()).collect()
    }

    fn add_targets(
        &mut self,
        member: &Included,
        id: &str,
        targets: &Targets,
        sources: &[SecurityGroupToken],
    ) {
        let context = self.group.context;
        let group = TargetGroup {
            ip_address_type: self.group.family(targets, self.settled.alb.ip_address_type),
            tags: tags::with_defaults(context.settings, &targets.group.tags),
            ..targets.group.clone()
        };
        let ports = match context.settings.disable_restricted_sg_rules {
            true => vec![None],
            false => targets.backend_ports.iter().cloned().map(Some).collect(),
        };
        let access = |port| BackendAccess {
            from: sources.iter().cloned().map(|group| Peer::SecurityGroup { group }).collect(),
            ports: vec![BackendPort { protocol: Transport::Tcp, port }],
        };
        let spec = BindingSpec {
            target_group: TargetGroupToken::to(id),
            target_type: targets.target_type,
            service_ref: targets.service.clone(),
            networking: (!sources.is_empty())
                .then(|| BindingNetworking { ingress: ports.into_iter().map(access).collect() }),
            node_selector: targets.node_labels.clone().and_then(targets::node_selector),
            ip_address_type: group.ip_address_type,
            vpc_id: context.facts.vpc_id.clone(),
            multi_cluster_target_group: targets.is_multi_cluster,
            target_group_protocol: group.protocol,
        };
        let metadata = ObjectName::new(member.name().namespace, &group.name);
        self.model.bindings.insert(id.to_owned(), Binding { metadata, marks: Default::default(), spec });
        self.model.target_groups.insert(id.to_owned(), group);
        for kind in [ResourceKind::TargetGroup, ResourceKind::Binding] {
            self.origins.insert(ResourceKey::new(kind, id), vec![member.name()]);
        }
    }

    fn add_protection(&mut self) {
        let alb = || LoadBalancerToken::to(LOAD_BALANCER_ID);
        if let Some(web_acl_arn) = self.settled.web_acl.clone() {
            self.model.web_acl = Some(WebAclAssociation { web_acl_arn, load_balancer: alb() });
            self.credit_or_all(ResourceKind::WebAcl, |used| {
                used.alb.web_acl.is_some() || used.alb.named_web_acl.is_some()
            });
        }
        if let Some(web_acl_id) = self.settled.classic_web_acl.clone() {
            self.model.classic_web_acl = Some(ClassicWebAclAssociation { web_acl_id, load_balancer: alb() });
            self.credit_or_all(ResourceKind::ClassicWebAcl, |used| used.alb.classic_web_acl.is_some());
        }
        if let Some(enabled) = self.settled.shield {
            self.model.shield = Some(ShieldProtection { enabled, load_balancer: alb() });
            self.credit(ResourceKind::Shield, LOAD_BALANCER_ID, |used| used.alb.shield.is_some());
        }
    }

    fn add_frontend_nlb(&mut self, frontend_nlb: &FrontendNlb, alb_groups: &[SecurityGroupToken]) {
        let (cluster, stack) = (&self.group.context.settings.cluster_name, self.group.context.stack);
        let mut nlb = frontend_nlb.nlb.clone();
        nlb.security_groups =
            frontend_nlb.security_group_ids.as_deref().map_or_else(|| alb_groups.to_vec(), literals);
        for (&port, behind) in &frontend_nlb.ports {
            let check = &behind.health_check;
            let check_port = check.port.unwrap_or(HealthCheckPort::Traffic);
            let check_protocol = check.protocol.unwrap_or(Protocol::Http);
            let group = TargetGroup {
                name: names::for_stack(
                    stack,
                    &[cluster, stack, &port, &TargetType::Alb, &Protocol::Tcp, &check_port, &check_protocol],
                ),
                target_type: TargetType::Alb,
                port,
                protocol: Protocol::Tcp,
                protocol_version: None,
                ip_address_type: IpFamily::Ipv4,
                health_check: check.clone(),
                attributes: [].into(),
                tags: nlb.tags.clone(),
                target_control_port: None,
            };
            let (group_id, listener_id) =
                (frontend_nlb::target_group_id(port), format!("{FRONTEND_NLB_ID}-ls-TCP-{port}"));
            let forward = vec![Action::forward_to(TargetGroupToken::to(&group_id))];
            let listener =
                Listener::new(LoadBalancerToken::to(FRONTEND_NLB_ID), port, Protocol::Tcp, forward);
            let target =
                AlbTarget { load_balancer: LoadBalancerToken::to(LOAD_BALANCER_ID), port: behind.alb_port };

            let is_on_port = |used: &Contribution| frontend_nlb::alb_port(used, port).is_some();
            self.credit(ResourceKind::TargetGroup, &group_id, is_on_port);
            self.credit(ResourceKind::Listener, &listener_id, is_on_port);
            self.model.listeners.insert(listener_id, Listener { tags: nlb.tags.clone(), ..listener });
            self.model.alb_targets.insert(group_id.clone(), target);
            self.model.target_groups.insert(group_id, group);
        }
        self.model.load_balancers.insert(FRONTEND_NLB_ID.to_owned(), nlb);
        self.credit(ResourceKind::LoadBalancer, FRONTEND_NLB_ID, |used| {
            used.frontend_nlb != Default::default()
        });
    }
}

/// The version that the same rule was last given. A rule may have moved to another Secret, or been
/// edited, so failing that it is this Secret's, or else any other, which then counts as a change.
fn recorded_version(
    good: &Contribution,
    conditions: Option<&[Condition]>,
    wanted: &SecretVersion,
) -> Option<String> {
    let same_rule = match conditions {
        Some(conditions) => {
            good.routes.iter().find(|route| route.conditions == conditions).map(|route| &route.backend)
        }
        None => good.default_backend.as_ref(),
    };
    let secrets = || good.backends().filter_map(|backend| backend.secret.as_ref());
    let recorded = (same_rule.and_then(|backend| backend.secret.as_ref()))
        .or_else(|| secrets().find(|secret| secret.name == wanted.name))
        .or_else(|| secrets().next());
    recorded.map(|secret| secret.version.clone())
}
