//! Class policy: the ways in which an Ingress can get round its administrator's IngressClassParams.
//!
//! Params are never applied to an Ingress that does not name them, as that could replace its ALB. Such an
//! Ingress is held against them instead. No fact is needed, so the verdict never waits for AWS.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::{IngressClassParams, IngressClassParamsSpec};
use albatross_model::{Scheme, Settings, StackId};
use ipnet::IpNet;
use kube::ResourceExt;

use super::contribution::web_acl_name;
use super::member::listed_ports;
use super::sharing::Sharing;
use super::{CLASS_ANNOTATION, Member, class, keys, reserved};
use crate::annotations::{Annotations, Grammar, Key, restricts};
use crate::{Fault, ObjectKind, Objects, Place, Problem, Report, Severity};

const USE_THE_CLASS: &str = "use the IngressClass that has those params";

/// For each member, the refusal by which class policy keeps it out.
pub fn kept_out(
    settings: &Settings,
    stack: &StackId,
    objects: &dyn Objects,
    members: &[Member],
) -> Vec<Option<Problem>> {
    let roster = objects.roster(stack).unwrap_or_default();
    let (all, siblings) = roster.with_siblings(members);
    let sharing = Sharing::of(stack, objects, all.iter().map(|member| member.ingress));
    check(settings, stack, objects, &sharing, &all)
        .into_iter()
        .skip(siblings.len())
        .map(|found| found.filter(Problem::is_refusal))
        .collect()
}

/// For each member, how it gets round its class. That is a warning if the policy is not enforced.
pub(super) fn check(
    settings: &Settings,
    stack: &StackId,
    objects: &dyn Objects,
    sharing: &Sharing,
    members: &[Member],
) -> Vec<Option<Problem>> {
    if matches!(stack, StackId::Existing(_)) {
        return vec![None; members.len()];
    }
    let (policy, report) = (Policy::new(settings, stack, objects), Report::default());
    let all: Vec<_> = members.iter().map(|member| Subject::new(member, objects, settings, &report)).collect();
    let reserved: Vec<_> =
        members.iter().map(|one| reserved::check(settings, stack, objects, sharing, one)).collect();
    let has_nlb = all.iter().zip(&reserved).any(|(one, refusal)| refusal.is_none() && one.enables_nlb());
    let mut found: Vec<_> = all.iter().map(|one| policy.bypass(one, has_nlb)).collect();

    let mut companies: BTreeMap<String, Company> = BTreeMap::new();
    for (one, _) in all.iter().zip(&found).filter(|(_, found)| found.is_none()) {
        if let Some(params) = one.member.params {
            companies.entry(params.name_any()).or_default().ports.extend(one.ports());
        }
    }
    let company = |params: &IngressClassParams| companies.get(&params.name_any());
    for (one, found) in all.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
        *found = policy.against_named(one, has_nlb, &company);
    }

    // Params that do not name the group govern it through the members that have them.
    for name in companies.keys().filter(|_| policy.naming.is_empty()) {
        let has_them = |at: &usize| found[*at].is_none() && all[*at].params_name() == Some(name);
        let bringers: Vec<_> = (0..all.len()).filter(has_them).collect();
        let Some(params) = bringers.first().and_then(|at| all[*at].member.params) else { continue };
        let without = (0..all.len()).filter(|at| found[*at].is_none() && all[*at].member.params.is_none());
        let breaches: Vec<_> = without
            .filter_map(|at| Some((at, policy.breach(&all[at], params, has_nlb, company(params))?)))
            .collect();
        let incumbent = breaches.iter().find(|(at, _)| all[*at].member.may_be_live);
        match incumbent.filter(|_| !bringers.iter().any(|at| all[*at].has_brought_its_params())) {
            Some((at, _)) => {
                let cause = format!(
                    "its IngressClassParams {name} would govern the group, and {}, which is served, does not meet them",
                    all[*at].own.object
                );
                for at in bringers {
                    let fault = Fault::new(&cause, "use another group, or have that Ingress use this class");
                    found[at] = Some((all[at].own.place(&keys::GROUP_NAME), fault));
                }
            }
            None => breaches.into_iter().for_each(|(at, breach)| found[at] = Some(breach)),
        }
    }
    let breaches = found.into_iter().map(|found| found.map(|breach| policy.problem(breach)));
    reserved.into_iter().zip(breaches).map(|(refusal, breach)| refusal.or(breach)).collect()
}

/// What shows whoever else is in the group.
pub(super) fn check_alone(
    settings: &Settings,
    stack: &StackId,
    objects: &dyn Objects,
    member: &Member,
) -> Option<Problem> {
    let (policy, report) = (Policy::new(settings, stack, objects), Report::default());
    let one = Subject::new(member, objects, settings, &report);
    let company = Company { ports: one.ports().collect() };
    let company = stack.group().map(|_| &company);
    let found = (policy.bypass(&one, one.enables_nlb()))
        .or_else(|| policy.against_named(&one, one.enables_nlb(), &|_| company));
    let breach =
        found.filter(|_| !matches!(stack, StackId::Existing(_))).map(|breach| policy.problem(breach));
    reserved::check(settings, stack, objects, &Sharing::of(stack, objects, [member.ingress]), member)
        .or(breach)
}

pub(super) fn class_prefix_lists(class: &IngressClassParamsSpec) -> &[String] {
    if class.prefix_lists_ids.is_empty() { &class.legacy_prefix_lists_ids } else { &class.prefix_lists_ids }
}

type Breach = (Place, Fault);

/// The members that have certain params. They put the params' settings on the ALB, and on their ports.
#[derive(Default)]
struct Company {
    ports: BTreeSet<u16>,
}

/// What a member asks for, read without a word on what is wrong with it.
struct Subject<'a> {
    member: &'a Member<'a>,
    objects: &'a dyn Objects,
    settings: &'a Settings,
    own: Annotations<'a>,
}

impl<'a> Subject<'a> {
    fn new(
        member: &'a Member<'a>,
        objects: &'a dyn Objects,
        settings: &'a Settings,
        report: &'a Report,
    ) -> Self {
        Self {
            member,
            objects,
            settings,
            own: Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, report),
        }
    }

    fn class(&self) -> Option<&'a IngressClassParamsSpec> {
        self.member.params.map(|params| &params.spec)
    }

    fn params_name(&self) -> Option<&'a String> {
        self.member.params?.metadata.name.as_ref()
    }

    /// Whether it was served with the params that it has now, as far as is known.
    fn has_brought_its_params(&self) -> bool {
        let recorded = self.member.last_good.and_then(|good| good.params.as_ref());
        self.member.may_be_live && recorded.is_none_or(|name| Some(name) == self.params_name())
    }

    fn ports(&self) -> impl Iterator<Item = u16> + use<> {
        listed_ports(&self.own, self.member, self.objects, self.settings).into_keys()
    }

    fn sets<G: Grammar>(&self, key: &Key<G>) -> bool {
        self.own.text(key).is_some_and(|text| !text.split(',').all(|item| item.trim().is_empty()))
    }

    fn enables_nlb(&self) -> bool {
        self.own.get(&keys::NLB_ENABLED) == Some(true)
    }

    fn scheme(&self) -> Option<Scheme> {
        self.class().and_then(scheme_of).or_else(|| self.own.get(&keys::SCHEME))
    }

    /// Its CIDRs and its prefix lists.
    fn sources(&self) -> (Vec<String>, Vec<String>) {
        let either = |class: Option<&[String]>, key| match class {
            Some(listed) if !listed.is_empty() => listed.to_vec(),
            _ => self.own.get(key).unwrap_or_default(),
        };
        (
            either(self.class().map(|class| &*class.inbound_cidrs), &keys::INBOUND_CIDRS),
            either(self.class().map(class_prefix_lists), &keys::PREFIX_LISTS),
        )
    }

    fn web_acl(&self) -> Option<&'a str> {
        let named = [&keys::WAFV2_NAME, &keys::WAFV2_ARN].map(|key| self.own.text(key));
        let own = named.into_iter().flatten().find(|text| !text.is_empty());
        self.class().and_then(web_acl_of).or(own.map(web_acl_name))
    }
}

pub(super) fn scheme_of(class: &IngressClassParamsSpec) -> Option<Scheme> {
    class.scheme.map(|scheme| match scheme {
        albatross_api::Scheme::Internal => Scheme::Internal,
        albatross_api::Scheme::InternetFacing => Scheme::InternetFacing,
    })
}

/// The name of the class's web ACL.
fn web_acl_of(class: &IngressClassParamsSpec) -> Option<&str> {
    [&class.wafv2_acl_name, &class.wafv2_acl_arn]
        .into_iter()
        .find(|text| !text.is_empty())
        .map(|text| web_acl_name(text))
}

struct Policy<'a> {
    settings: &'a Settings,
    objects: &'a dyn Objects,
    /// The params of each class of ours that has some, by the class's name.
    by_class: BTreeMap<String, Arc<IngressClassParams>>,
    /// Those that name the group.
    naming: Vec<Arc<IngressClassParams>>,
}

impl<'a> Policy<'a> {
    fn new(settings: &'a Settings, stack: &StackId, objects: &'a dyn Objects) -> Self {
        let by_class: BTreeMap<_, _> = (objects.ingress_classes().iter())
            .filter(|class| class::is_ours(class))
            .filter_map(|class| Some((class.name_any(), class::params_of(class, objects).ok()??)))
            .collect();
        let names_it = |params: &&Arc<IngressClassParams>| {
            params.spec.group.as_ref().is_some_and(|group| stack.number_in(&group.name).is_some())
        };
        let naming = by_class.values().filter(names_it).cloned().collect();
        Self { settings, objects, by_class, naming }
    }

    fn problem(&self, (place, fault): Breach) -> Problem {
        place.problem(
            if self.settings.enforce_class_policy { Severity::Refusal } else { Severity::Warning },
            fault,
        )
    }

    /// An annotation that the member's own params do not replace, and that undoes what they set.
    fn bypass(&self, one: &Subject, has_nlb: bool) -> Option<Breach> {
        let params = one.member.params?;
        let class = &params.spec;
        let (has_cidrs, has_lists) = (!class.inbound_cidrs.is_empty(), !class_prefix_lists(class).is_empty());
        let named_acl = one.own.text(&keys::WAFV2_NAME).filter(|name| !name.is_empty());
        let (place, effect) = if class.wafv2_acl_name.is_empty()
            && named_acl.zip(web_acl_of(class)).is_some_and(|(own, of_class)| own != of_class)
        {
            (one.own.place(&keys::WAFV2_NAME), "replaces the web ACL")
        } else if (restricts(&class.inbound_cidrs.join(",")) || has_lists) && one.sets(&keys::SECURITY_GROUPS)
        {
            (one.own.place(&keys::SECURITY_GROUPS), "voids the inbound sources")
        } else if restricts(&class.inbound_cidrs.join(",")) && !has_lists && one.sets(&keys::PREFIX_LISTS) {
            (one.own.place(&keys::PREFIX_LISTS), "widens the inbound sources")
        } else if has_lists && !has_cidrs && one.sets(&keys::INBOUND_CIDRS) {
            (one.own.place(&keys::INBOUND_CIDRS), "widens the inbound sources")
        } else if self.publishes(one, class, has_nlb) {
            (one.own.place(&keys::NLB_SCHEME), "puts a public NLB in front of the internal scheme")
        } else {
            return None;
        };
        let cause = format!("it {effect} that IngressClassParams {} sets", params.name_any());
        Some((place, Fault::new(cause, "remove it")))
    }

    /// Whether the member gives an ALB that must be internal a frontend NLB that is not.
    fn publishes(&self, one: &Subject, class: &IngressClassParamsSpec, has_nlb: bool) -> bool {
        let by_default = one.enables_nlb().then_some(self.settings.default_scheme);
        has_nlb
            && scheme_of(class) == Some(Scheme::Internal)
            && one.own.get(&keys::NLB_SCHEME).or(by_default) == Some(Scheme::InternetFacing)
    }

    /// Holds the member against the params that name its group, and those of each class that it
    /// names. Where several name the group, meeting one of them is enough.
    fn against_named<'c>(
        &self,
        one: &Subject,
        has_nlb: bool,
        company: &dyn Fn(&IngressClassParams) -> Option<&'c Company>,
    ) -> Option<Breach> {
        let against = |params: &Arc<IngressClassParams>| {
            let is_its_own = one.params_name() == params.metadata.name.as_ref();
            (!is_its_own).then(|| self.breach(one, params, has_nlb, company(params))).flatten()
        };
        let by_annotation = one.member.ingress.annotations().get(CLASS_ANNOTATION);
        let of_group: Option<Vec<_>> = self.naming.iter().map(against).collect();
        let by_name = one.member.ingress.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref());
        let mut classes = by_annotation.into_iter().chain(by_name).filter_map(|name| self.by_class.get(name));
        (of_group.into_iter().flatten().next()).or_else(|| classes.find_map(against))
    }

    /// How a member that lacks the params falls short of their namespaces, scheme, sources or web ACL.
    fn breach(
        &self,
        one: &Subject,
        params: &IngressClassParams,
        has_nlb: bool,
        company: Option<&Company>,
    ) -> Option<Breach> {
        let (class, own) = (&params.spec, &one.own);
        let selected = class::check_namespace(params, &own.object.name.namespace, self.objects);
        let is_alone = company.is_none();
        let breaks_scheme = scheme_of(class).is_some_and(|wanted| match one.scheme() {
            // On an ALB of its own it may be stricter than they are.
            Some(Scheme::Internal) if is_alone && class.group.is_none() => false,
            Some(stated) => stated != wanted,
            None => is_alone && wanted == Scheme::Internal && self.settings.default_scheme != wanted,
        });
        let breaks_web_acl = web_acl_of(class)
            .filter(|name| restricts(name))
            .is_some_and(|wanted| one.web_acl().map_or(is_alone, |stated| stated != wanted));
        let (place, what, fix) = if let Err(fault) = selected {
            let place = match one.member.ingress.annotations().contains_key(CLASS_ANNOTATION) {
                true if !own.has(&keys::GROUP_NAME) => own.place_of(CLASS_ANNOTATION),
                _ => own.place(&keys::GROUP_NAME),
            };
            let cause = format!("this Ingress gets round its class: {}", fault.cause);
            return Some((
                place,
                Fault::new(cause, "have the namespace labelled to match, or use another class or group"),
            ));
        } else if breaks_scheme {
            (own.place(&keys::SCHEME), "scheme", "set the same scheme")
        } else if self.publishes(one, class, has_nlb) {
            (own.place(&keys::NLB_SCHEME), "scheme", "make the frontend NLB internal")
        } else if breaks_sources(one, class, company) {
            let place = match (own.has(&keys::SECURITY_GROUPS), own.has(&keys::PREFIX_LISTS)) {
                (true, _) => own.place(&keys::SECURITY_GROUPS),
                (false, true) => own.place(&keys::PREFIX_LISTS),
                (false, false) => own.place(&keys::INBOUND_CIDRS),
            };
            (place, "inbound sources", "set the same sources and no security-groups")
        } else if breaks_web_acl {
            let place = if own.has(&keys::WAFV2_NAME) {
                own.place(&keys::WAFV2_NAME)
            } else {
                own.place(&keys::WAFV2_ARN)
            };
            (place, "web ACL", "set the same web ACL")
        } else {
            return None;
        };
        let cause =
            format!("this Ingress gets round the {what} that IngressClassParams {} sets", params.name_any());
        Some((place, Fault::new(cause, format!("{USE_THE_CLASS} by spec.ingressClassName, or {fix}"))))
    }
}

fn breaks_sources(one: &Subject, class: &IngressClassParamsSpec, company: Option<&Company>) -> bool {
    let allowed_lists = class_prefix_lists(class);
    let is_open = if class.inbound_cidrs.is_empty() {
        allowed_lists.is_empty()
    } else {
        !restricts(&class.inbound_cidrs.join(","))
    };
    if is_open {
        return false;
    }
    let parse = |texts: &[String]| texts.iter().filter_map(|text| text.parse().ok()).collect::<Vec<IpNet>>();
    let ((cidrs, lists), allowed) = (one.sources(), parse(&class.inbound_cidrs));
    let has_own_ports =
        || one.ports().any(|port| company.is_none_or(|company| !company.ports.contains(&port)));
    one.sets(&keys::SECURITY_GROUPS)
        || (cidrs.is_empty() && lists.is_empty() && has_own_ports())
        || lists.iter().any(|id| !allowed_lists.contains(id))
        || parse(&cidrs).iter().any(|cidr| !allowed.iter().any(|wider| wider.contains(cidr)))
}
