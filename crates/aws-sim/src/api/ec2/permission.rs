//! The inbound rules of security groups.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::security_group::PUNCTUATION;
use super::{INVALID, find, find_mut};
use crate::account::{ACCOUNT_ID, Account, Permission, Source};
use crate::api::{Context, is_made_of, request};
use crate::error::{Result, refuse, require};

request!(Peer {
    cidr_ip: Option<Ipv4Net>,
    cidr_ipv6: Option<Ipv6Net>,
    group_id: Option<String>,
    prefix_list_id: Option<String>,
    description: Option<String>,
});

request!(IpPermission {
    ip_protocol: String,
    from_port: Option<i32>,
    to_port: Option<i32>,
    #[serde(default)]
    ip_ranges: Vec<Peer>,
    #[serde(default)]
    ipv6_ranges: Vec<Peer>,
    #[serde(default, alias = "Groups")]
    user_id_group_pairs: Vec<Peer>,
    #[serde(default)]
    prefix_list_ids: Vec<Peer>,
});

request!(Change { group_id: String, ip_permissions: Vec<IpPermission> });

/// One rule for each source, in the form that it is stored in.
fn flatten(permissions: Vec<IpPermission>) -> Result<Vec<Permission>> {
    let mut rules = Vec::new();
    for it in permissions {
        let (protocol, ports) = traffic(&it)?;
        for peer in
            [it.ip_ranges, it.ipv6_ranges, it.user_id_group_pairs, it.prefix_list_ids].into_iter().flatten()
        {
            let cidr = peer
                .cidr_ip
                .map(IpNet::V4)
                .or(peer.cidr_ipv6.map(IpNet::V6))
                .map(|it| Source::Cidr(it.trunc()));
            let Some(source) =
                cidr.or(peer.group_id.map(Source::Group)).or(peer.prefix_list_id.map(Source::PrefixList))
            else {
                refuse!("MissingParameter", "A source needs a CIDR, a group ID or a prefix list ID");
            };
            let description = peer.description.filter(|text| !text.is_empty());
            let valid = description.as_ref().is_none_or(|text| is_made_of(text, 1..=255, PUNCTUATION));
            require!(valid, INVALID, "Invalid rule description: use at most 255 of a-zA-Z0-9{PUNCTUATION}");
            rules.push(Permission { protocol: protocol.clone(), ports, source, description });
        }
    }
    require!(!rules.is_empty(), "MissingParameter", "The request must contain a permission with a source");
    Ok(rules)
}

fn traffic(permission: &IpPermission) -> Result<(String, Option<(i32, i32)>)> {
    let (from, to) = (permission.from_port, permission.to_port);
    let protocol = permission.ip_protocol.to_lowercase();
    let name = match protocol.as_str() {
        "6" | "tcp" => "tcp",
        "17" | "udp" => "udp",
        "1" | "icmp" => "icmp",
        "58" | "icmpv6" => "icmpv6",
        other if other == "-1" || other.parse::<u8>().is_ok() => return Ok((protocol, None)),
        other => refuse!(INVALID, "Invalid value '{other}' for IP protocol. Unknown protocol."),
    };
    let ports = match from.zip(to) {
        _ if name.starts_with("icmp") => (from.unwrap_or(-1), to.unwrap_or(-1)),
        Some((from, to)) if 0 <= from && from <= to && to <= 65535 => (from, to),
        _ => {
            refuse!(INVALID, "Invalid value for portRange. Must specify both from and to ports with TCP/UDP.")
        }
    };
    Ok((name.to_owned(), Some(ports)))
}

fn describe(rule: &Permission) -> String {
    let peer = match &rule.source {
        Source::Cidr(cidr) => cidr.to_string(),
        Source::Group(id) | Source::PrefixList(id) => id.clone(),
    };
    let ports =
        rule.ports.map(|(from, to)| format!(", from port: {from}, to port: {to}")).unwrap_or_default();
    format!("peer: {peer}, {}{ports}, ALLOW", rule.protocol.to_uppercase())
}

/// How much of the quota for one address family a rule takes.
fn weight(account: &Account, rule: &Permission, ipv6: bool) -> Result<usize> {
    Ok(match &rule.source {
        Source::Cidr(cidr) => usize::from(cidr.addr().is_ipv6() == ipv6),
        Source::Group(id) => find(&account.security_groups, id).map(|_| 1)?,
        Source::PrefixList(id) => {
            let list = find(&account.prefix_lists, id)?;
            if list.cidrs.iter().any(|cidr| cidr.addr().is_ipv6()) == ipv6 { list.max_entries } else { 0 }
        }
    })
}

pub(super) fn authorize(cx: &mut Context, request: Change) -> Result<Value> {
    let old = &find(&cx.account.security_groups, &request.group_id)?.ingress;
    let mut rules = old.clone();
    for rule in flatten(request.ip_permissions)? {
        let same = |it: &Permission| it.same_rule(&rule);
        require!(
            !old.iter().any(same),
            "InvalidPermission.Duplicate",
            "the specified rule \"{}\" already exists",
            describe(&rule)
        );
        require!(!rules.iter().any(same), INVALID, "The same permission must not appear multiple times");
        rules.push(rule);
    }
    for ipv6 in [false, true] {
        let used = rules.iter().map(|rule| weight(cx.account, rule, ipv6)).sum::<Result<usize>>()?;
        require!(
            used <= cx.settings.quotas.rules_per_security_group,
            "RulesPerSecurityGroupLimitExceeded",
            "The maximum number of rules per security group has been reached."
        );
    }
    rules.sort();
    let group = find_mut(&mut cx.account.security_groups, &request.group_id)?;
    (group.ingress, group.changed_at) = (rules, cx.now);
    Ok(json!({ "return": true }))
}

pub(super) fn revoke(cx: &mut Context, request: Change) -> Result<Value> {
    let group = find_mut(&mut cx.account.security_groups, &request.group_id)?;
    let revoked = flatten(request.ip_permissions)?;
    require!(
        revoked.iter().all(|rule| group.ingress.iter().any(|it| it.same_rule(rule))),
        "InvalidPermission.NotFound",
        "The specified rule does not exist in this security group."
    );
    group.ingress.retain(|rule| !revoked.iter().any(|it| it.same_rule(rule)));
    group.changed_at = cx.now;
    Ok(json!({ "return": true }))
}

/// Sources with the same protocol and ports read back as one permission. The rules are sorted.
pub(super) fn render(rules: &[Permission]) -> Value {
    let permissions = rules.chunk_by(|a, b| (&a.protocol, a.ports) == (&b.protocol, b.ports)).map(|alike| {
        let (mut ipv4, mut ipv6, mut groups, mut lists) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Permission { source, description, .. } in alike {
            match source {
                Source::Cidr(IpNet::V4(cidr)) => {
                    ipv4.push(json!({ "cidrIp": cidr, "description": description }))
                }
                Source::Cidr(IpNet::V6(cidr)) => {
                    ipv6.push(json!({ "cidrIpv6": cidr, "description": description }))
                }
                Source::Group(id) => {
                    groups.push(json!({ "groupId": id, "userId": ACCOUNT_ID, "description": description }))
                }
                Source::PrefixList(id) => {
                    lists.push(json!({ "prefixListId": id, "description": description }))
                }
            }
        }
        let (from, to) = alike[0].ports.unzip();
        json!({
            "ipProtocol": alike[0].protocol,
            "fromPort": from,
            "toPort": to,
            "ipRanges": ipv4,
            "ipv6Ranges": ipv6,
            "groups": groups,
            "prefixListIds": lists,
        })
    });
    permissions.collect()
}
