//! Web ACLs and Shield. One that the model does not mention is left as it is, unread.

use albatross_model::observed::{LiveLoadBalancer, Read, Shield};
use albatross_model::{LOAD_BALANCER_ID, ResourceKey, ResourceKind, Token};

use super::draft::Draft;
use super::replacement::Serving;
use crate::Op;

/// The names of the protections that may be deleted. The first is given to new ones.
const PROTECTION_NAMES: [&str; 2] =
    ["managed by aws-load-balancer-controller", "managed by aws-alb-ingress-controller"];

/// A new load balancer gets its add-ons from the next plan.
pub fn provide<'a>(draft: &mut Draft<'a>, serving: &[Serving<'a>]) {
    let Some(live) = serving.iter().find(|one| one.key.id == LOAD_BALANCER_ID).and_then(|one| one.live)
    else {
        return;
    };
    let (model, load_balancer) = (draft.model, Token::literal(&live.arn));

    let key = ResourceKey::new(ResourceKind::WebAcl, LOAD_BALANCER_ID);
    let wanted = model.web_acl.as_ref().map(|wanted| &wanted.web_acl_arn);
    if let Some(web_acl) = web_acl_to_set(draft, &key, wanted, &live.web_acl, (Read::WebAcl, &live.arn)) {
        draft.push(&key, Op::SetWebAcl { load_balancer: load_balancer.clone(), web_acl }, &[]);
    }

    let key = ResourceKey::new(ResourceKind::ClassicWebAcl, LOAD_BALANCER_ID);
    let wanted = model.classic_web_acl.as_ref().map(|wanted| &wanted.web_acl_id);
    if let Some(web_acl) =
        web_acl_to_set(draft, &key, wanted, &live.classic_web_acl, (Read::ClassicWebAcl, &live.arn))
    {
        draft.push(&key, Op::SetClassicWebAcl { load_balancer, web_acl }, &[]);
    }

    if let Some(shield) = &model.shield {
        protect(draft, shield.enabled, live);
    }
}

fn web_acl_to_set<'a>(
    draft: &mut Draft<'a>,
    key: &ResourceKey,
    wanted: Option<&String>,
    live: &'a Option<String>,
    (read, arn): (fn(String) -> Read, &str),
) -> Option<String> {
    if let (None, Some(attached)) = (wanted, live.as_ref().filter(|attached| !attached.is_empty())) {
        draft.notice(
            key,
            format!("{attached} is no longer named, and stays attached; name `none` to detach it"),
        );
    }
    let wanted = wanted?;
    (draft.need(live, read, arn)? != wanted).then(|| wanted.clone())
}

fn protect<'a>(draft: &mut Draft<'a>, enabled: bool, live: &'a LiveLoadBalancer) {
    let (key, arn) = (ResourceKey::new(ResourceKind::Shield, LOAD_BALANCER_ID), live.arn.clone());
    match (enabled, draft.need(&live.shield, Read::Shield, &live.arn)) {
        (true, Some(Shield::Unprotected)) => {
            draft.push(&key, Op::CreateProtection { arn, name: PROTECTION_NAMES[0].to_owned() }, &[]);
        }
        (true, Some(Shield::NotSubscribed)) => {
            let message = "the account has no active Shield Advanced subscription, or Shield cannot be \
                           asked (the log says why), so no protection is added; subscribe, or remove the annotation";
            draft.notice(&key, message.to_owned());
        }
        (false, Some(Shield::Protected { id, name })) if PROTECTION_NAMES.contains(&name.as_str()) => {
            draft.push(&key, Op::DeleteProtection { arn, protection_id: id.clone() }, &[]);
        }
        (false, Some(Shield::Protected { name, .. })) => {
            draft.notice(
                &key,
                format!("protection {name:?} was made by someone else, so it stays; delete it in AWS"),
            );
        }
        _ => {}
    }
}
