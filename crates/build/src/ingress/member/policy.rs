//! The ways in which an Ingress can get round its administrator's IngressClassParams. Upstream allows
//! them, so they are warnings unless `--enforce-class-policy` is set.

use std::sync::Arc;

use albatross_api::{IngressClassParams, IngressClassParamsSpec};
use albatross_model::{Settings, StackId};
use kube::ResourceExt;

use super::Builder;
use crate::annotations::{Annotations, Grammar, Key};
use crate::ingress::{Context, Member, class, keys};
use crate::{Fault, ObjectKind, Problem, Report, Severity};

fn severity(settings: &Settings) -> Severity {
    if settings.enforce_class_policy { Severity::Refusal } else { Severity::Warning }
}

impl Builder<'_> {
    pub(super) fn check_class_policy(&self) {
        let has_cidrs = !self.class.inbound_cidrs.is_empty();
        let has_prefix_lists = self.class_prefix_lists().is_some();
        if !self.class.wafv2_acl_arn.is_empty() && self.class.wafv2_acl_name.is_empty() {
            self.forbid(&keys::WAFV2_NAME, "replaces the web ACL");
        }
        if has_cidrs || has_prefix_lists {
            self.forbid(&keys::SECURITY_GROUPS, "voids the inbound sources");
        }
        if has_cidrs && !has_prefix_lists {
            self.forbid(&keys::PREFIX_LISTS, "widens the inbound sources");
        }
        if has_prefix_lists && !has_cidrs {
            self.forbid(&keys::INBOUND_CIDRS, "widens the inbound sources");
        }
    }

    fn forbid<G: Grammar>(&self, key: &Key<G>, effect: &str) {
        if self.own.text(key).is_some_and(|text| !text.is_empty()) {
            let fault = Fault::new(format!("it {effect} that {} sets", self.class_object), "remove it");
            self.report.add(self.own.place(key).problem(severity(self.context.settings), fault));
        }
    }
}

/// For each member, whether it is in a group that a class governs without being of that class.
pub(in crate::ingress) fn group_trespass(context: Context, members: &[Member]) -> Vec<Option<Problem>> {
    let naming = classes_naming_the_group(context);
    let restricting =
        members.iter().filter_map(|member| member.params).find(|params| restricts(&params.spec));
    let check = |member: &Member| {
        let governing = match (naming.first(), member.params) {
            (Some(_), Some(own)) if naming.iter().any(|params| params.metadata.name == own.metadata.name) => {
                None
            }
            (Some(params), _) => Some(&**params),
            (None, Some(_)) => None,
            (None, None) => restricting,
        }?;
        let fault = Fault::new(
            format!(
                "IngressClassParams {} governs this group, and this Ingress gets round it",
                governing.name_any()
            ),
            "use the IngressClass that has those params, or another group",
        );
        let report = Report::default();
        let own = Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, &report);
        Some(own.place(&keys::GROUP_NAME).problem(severity(context.settings), fault))
    };
    members.iter().map(check).collect()
}

fn classes_naming_the_group(context: Context) -> Vec<Arc<IngressClassParams>> {
    let StackId::Group(name) = context.stack else { return Vec::new() };
    let mut naming: Vec<_> = (context.objects.ingress_classes().iter())
        .filter(|class| class::is_ours(class))
        .filter_map(|class| class::params_of(class, context.objects).ok()?)
        .filter(|params| params.spec.group.as_ref().is_some_and(|group| group.name == *name))
        .collect();
    naming.sort_by_key(|params| params.name_any());
    naming
}

/// Whether the params hold something that a member without them could void for the whole group.
fn restricts(class: &IngressClassParamsSpec) -> bool {
    class.namespace_selector.as_ref().is_some_and(|selector| *selector != Default::default())
        || !class.inbound_cidrs.is_empty()
        || !class.prefix_lists_ids.is_empty()
        || !class.legacy_prefix_lists_ids.is_empty()
        || !class.wafv2_acl_arn.is_empty()
        || !class.load_balancer_attributes.is_empty()
        || !class.listeners.is_empty()
        || class.minimum_load_balancer_capacity.is_some()
        || class.ipam_configuration.is_some()
}
