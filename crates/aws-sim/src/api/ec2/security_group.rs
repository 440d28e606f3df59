//! Security groups.

use serde_json::{Value, json};

use super::search::{Listing, Search};
use super::tag::{self, Specification};
use super::{INVALID, find, find_mut, permission};
use crate::account::{ACCOUNT_ID, Permission, SecurityGroup, Source, Tags};
use crate::api::{Context, is_made_of, request};
use crate::error::{Result, require};

/// What names and descriptions may hold besides letters and digits.
pub(super) const PUNCTUATION: &str = " ._-:/()#,@[]+=&;{}!$*";

pub(crate) fn add(
    cx: &mut Context,
    vpc_id: &str,
    name: &str,
    description: &str,
    tags: Tags,
) -> Result<String> {
    find(&cx.account.vpcs, vpc_id)?;
    let valid = is_made_of(name, 1..=255, PUNCTUATION) && !name.starts_with("sg-");
    require!(valid, INVALID, "The security group name '{name}' is not valid");
    require!(
        is_made_of(description, 1..=255, PUNCTUATION),
        INVALID,
        "The description '{description}' is not valid"
    );
    let groups = &cx.account.security_groups;
    require!(
        !groups.values().any(|it| it.name.eq_ignore_ascii_case(name) && it.vpc_id == vpc_id),
        "InvalidGroup.Duplicate",
        "The security group '{name}' already exists for VPC '{vpc_id}'"
    );
    require!(
        groups.len() < cx.settings.quotas.security_groups,
        "SecurityGroupLimitExceeded",
        "The maximum number of security groups has been reached"
    );
    let id = cx.account.ec2_id("sg");
    let group = SecurityGroup {
        id: id.clone(),
        name: name.to_owned(),
        description: description.to_owned(),
        vpc_id: vpc_id.to_owned(),
        ingress: Vec::new(),
        tags,
        changed_at: cx.now,
    };
    cx.account.security_groups.insert(id.clone(), group);
    Ok(id)
}

/// Adds a VPC's default group, which admits its own members.
pub(super) fn add_default(cx: &mut Context, vpc_id: &str) -> Result<String> {
    let id = add(cx, vpc_id, "default", "default VPC security group", Tags::new())?;
    let members = Permission {
        protocol: "-1".into(),
        ports: None,
        source: Source::Group(id.clone()),
        description: None,
    };
    find_mut(&mut cx.account.security_groups, &id)?.ingress.push(members);
    Ok(id)
}

request!(Create {
    group_name: String,
    #[serde(alias = "GroupDescription")]
    description: String,
    vpc_id: String,
    #[serde(default, alias = "TagSpecification")]
    tag_specifications: Vec<Specification>,
});

pub(super) fn create(cx: &mut Context, request: Create) -> Result<Value> {
    let tags = tag::specified(request.tag_specifications, "security-group")?;
    let tag_set = tag::render(&tags);
    let id = add(cx, &request.vpc_id, &request.group_name, &request.description, tags)?;
    Ok(json!({ "groupId": id, "tagSet": tag_set }))
}

request!(Delete { group_id: String });

pub(super) fn delete(cx: &mut Context, Delete { group_id: id }: Delete) -> Result<Value> {
    let account = &mut *cx.account;
    require!(
        find(&account.security_groups, &id)?.name != "default",
        "CannotDelete",
        "The default group cannot be deleted"
    );
    let as_source = Source::Group(id.clone());
    let others = account.security_groups.values().filter(|it| it.id != id);
    let in_use = others.flat_map(|it| &it.ingress).any(|rule| rule.source == as_source)
        || account.load_balancers.values().any(|it| it.security_groups.contains(&id))
        || account.interfaces.values().any(|it| it.security_groups.contains(&id))
        || account.lingering.get(&id).is_some_and(|until| cx.now < *until);
    require!(!in_use, "DependencyViolation", "resource {id} has a dependent object");
    account.security_groups.remove(&id);
    account.lingering.remove(&id);
    Ok(json!({ "return": true, "groupId": id }))
}

pub(super) fn describe(cx: &mut Context, search: Search) -> Result<Value> {
    const GROUPS: Listing<SecurityGroup> = Listing {
        set: "securityGroupInfo",
        max_page: 1000,
        tags: |it| Some(&it.tags),
        fields: &[
            ("group-id", |it| vec![it.id.clone()]),
            ("group-name", |it| vec![it.name.clone()]),
            ("vpc-id", |it| vec![it.vpc_id.clone()]),
            ("ip-permission.group-id", source_groups),
        ],
    };
    search.run(&GROUPS, &cx.account.security_groups, |group| {
        json!({
            "groupId": group.id,
            "groupName": group.name,
            "groupDescription": group.description,
            "vpcId": group.vpc_id,
            "ownerId": ACCOUNT_ID,
            "ipPermissions": permission::render(&group.ingress),
            "ipPermissionsEgress": [{ "ipProtocol": "-1", "ipRanges": [{ "cidrIp": "0.0.0.0/0" }] }],
            "tagSet": tag::render(&group.tags),
        })
    })
}

fn source_groups(group: &SecurityGroup) -> Vec<String> {
    let ids = group.ingress.iter().filter_map(|rule| match &rule.source {
        Source::Group(id) => Some(id.clone()),
        _ => None,
    });
    ids.collect()
}
