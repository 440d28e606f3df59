//! EC2's filters, tags and security groups.

use std::collections::BTreeSet;

use albatross_model::observed::LiveSecurityGroup;
use albatross_model::{Permission, Source, Tags};
use aws_sdk_ec2::types as sdk;
use ipnet::IpNet;

/// Matches `value` literally: EC2 would take `*` and `?` in it as wildcards.
pub(crate) fn filter(name: &str, value: &str) -> sdk::Filter {
    let literal = value.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
    sdk::Filter::builder().name(name).values(literal).build()
}

pub(crate) fn read_tags(tags: &[sdk::Tag]) -> Tags {
    tags.iter()
        .filter_map(|tag| Some((tag.key()?.to_owned(), tag.value().unwrap_or_default().to_owned())))
        .collect()
}

pub(crate) fn write_tags(tags: &Tags) -> Vec<sdk::Tag> {
    tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()).collect()
}

pub(crate) fn read_security_group(group: &sdk::SecurityGroup) -> Option<LiveSecurityGroup> {
    let ingress: BTreeSet<_> =
        read_permissions(group.ip_permissions()).map(|(permission, _)| permission).collect();
    Some(LiveSecurityGroup {
        id: group.group_id()?.to_owned(),
        name: group.group_name().unwrap_or_default().to_owned(),
        tags: read_tags(group.tags()),
        ingress,
    })
}

/// One permission for each source, with its description.
pub(crate) fn read_permissions(
    rules: &[sdk::IpPermission],
) -> impl Iterator<Item = (Permission, Option<&str>)> {
    rules.iter().flat_map(|rule| {
        let cidr = |text: Option<&str>| text?.parse().ok().map(Source::Cidr);
        let owned = |text: Option<&str>| text.map(str::to_owned);
        let sources = (rule.ip_ranges().iter().map(move |it| (cidr(it.cidr_ip()), it.description())))
            .chain(rule.ipv6_ranges().iter().map(move |it| (cidr(it.cidr_ipv6()), it.description())))
            .chain(
                (rule.prefix_list_ids().iter())
                    .map(move |it| (owned(it.prefix_list_id()).map(Source::PrefixList), it.description())),
            )
            .chain(
                (rule.user_id_group_pairs().iter())
                    .map(move |it| (owned(it.group_id()).map(Source::Group), it.description())),
            );
        sources.filter_map(|(source, description)| {
            let protocol = rule.ip_protocol()?.to_owned();
            let permission = Permission {
                protocol,
                from_port: rule.from_port(),
                to_port: rule.to_port(),
                source: source?,
            };
            Some((permission, description))
        })
    })
}

pub(crate) fn write_permission(permission: &Permission, description: Option<&str>) -> sdk::IpPermission {
    let description = description.map(str::to_owned);
    let rule = sdk::IpPermission::builder()
        .ip_protocol(&permission.protocol)
        .set_from_port(permission.from_port)
        .set_to_port(permission.to_port);
    match &permission.source {
        Source::Cidr(IpNet::V4(cidr)) => rule.ip_ranges(
            sdk::IpRange::builder().cidr_ip(cidr.to_string()).set_description(description).build(),
        ),
        Source::Cidr(IpNet::V6(cidr)) => rule.ipv6_ranges(
            sdk::Ipv6Range::builder().cidr_ipv6(cidr.to_string()).set_description(description).build(),
        ),
        Source::PrefixList(id) => rule.prefix_list_ids(
            sdk::PrefixListId::builder().prefix_list_id(id).set_description(description).build(),
        ),
        Source::Group(id) => rule.user_id_group_pairs(
            sdk::UserIdGroupPair::builder().group_id(id).set_description(description).build(),
        ),
    }
    .build()
}
