//! VPCs, zones, subnets and route tables.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::search::{Listing, Search};
use super::tag::{self, Specification};
use super::{INVALID, find, find_mut, security_group};
use crate::account::{ACCOUNT_ID, Account, RouteTable, Subnet, Tags, Vpc};
use crate::api::{Context, request};
use crate::error::{Result, require};
use crate::scene::SubnetSpec;

pub(crate) fn add_vpc(cx: &mut Context, cidrs: Vec<IpNet>, tags: Tags) -> Result<String> {
    let primary = matches!(cidrs.first(), Some(IpNet::V4(cidr)) if (16..=28).contains(&cidr.prefix_len()));
    require!(primary, "InvalidVpc.Range", "The first block of a VPC must be an IPv4 /16 to /28");
    let id = cx.account.ec2_id("vpc");
    let cidrs = cidrs.iter().map(IpNet::trunc).collect();
    cx.account
        .vpcs
        .insert(id.clone(), Vpc { id: id.clone(), cidrs, default_security_group: String::new(), tags });
    let group = security_group::add_default(cx, &id)?;
    find_mut(&mut cx.account.vpcs, &id)?.default_security_group = group;
    let main = add_route_table(cx, &id, Vec::new(), false)?;
    find_mut(&mut cx.account.route_tables, &main)?.main = true;
    Ok(id)
}

request!(CreateVpc {
    cidr_block: Ipv4Net,
    #[serde(default)]
    amazon_provided_ipv6_cidr_block: bool,
    #[serde(default, alias = "TagSpecification")]
    tag_specifications: Vec<Specification>,
});

pub(super) fn create_vpc(cx: &mut Context, request: CreateVpc) -> Result<Value> {
    let ipv6 =
        Ipv6Net::new(Ipv6Addr::new(0x2001, 0xdb8, cx.account.vpcs.len() as u16, 0, 0, 0, 0, 0), 56).ok();
    let ipv6 = ipv6.filter(|_| request.amazon_provided_ipv6_cidr_block).map(IpNet::V6);
    let cidrs = [request.cidr_block.into()].into_iter().chain(ipv6).collect();
    let id = add_vpc(cx, cidrs, tag::specified(request.tag_specifications, "vpc")?)?;
    Ok(json!({ "vpc": render_vpc(find(&cx.account.vpcs, &id)?) }))
}

pub(super) fn describe_vpcs(cx: &mut Context, search: Search) -> Result<Value> {
    const VPCS: Listing<Vpc> = Listing {
        set: "vpcSet",
        max_page: 1000,
        tags: |it| Some(&it.tags),
        fields: &[("vpc-id", |it| vec![it.id.clone()])],
    };
    search.run(&VPCS, &cx.account.vpcs, render_vpc)
}

fn render_vpc(vpc: &Vpc) -> Value {
    let (ipv4, ipv6): (Vec<&IpNet>, Vec<_>) = vpc.cidrs.iter().partition(|cidr| cidr.addr().is_ipv4());
    let association = |cidr| json!({ "cidrBlock": cidr, "cidrBlockState": { "state": "associated" } });
    json!({
        "vpcId": vpc.id,
        "ownerId": ACCOUNT_ID,
        "state": "available",
        "isDefault": false,
        "cidrBlock": ipv4.first(),
        "cidrBlockAssociationSet": ipv4.iter().map(association).collect::<Value>(),
        "ipv6CidrBlockAssociationSet": ipv6_associations(ipv6.into_iter().copied()),
        "tagSet": tag::render(&vpc.tags),
    })
}

fn ipv6_associations(cidrs: impl IntoIterator<Item = IpNet>) -> Value {
    cidrs
        .into_iter()
        .map(|it| json!({ "ipv6CidrBlock": it, "ipv6CidrBlockState": { "state": "associated" } }))
        .collect()
}

struct Zone {
    name: String,
    id: String,
    kind: String,
}

/// `us-west-2b` is `usw2-az2`, and `us-west-2-lax-1a` is `usw2-lax1-az1`.
fn zone_id(region: &str, zone: &str) -> String {
    let mut parts = region.split('-');
    let short: String = parts.next().into_iter().chain(parts.filter_map(|part| part.get(..1))).collect();
    let mut place = zone.strip_prefix(region).unwrap_or(zone).replace('-', "");
    let number = place.pop().and_then(|letter| letter.to_digit(36)).unwrap_or_default().saturating_sub(9);
    if place.is_empty() { format!("{short}-az{number}") } else { format!("{short}-{place}-az{number}") }
}

pub(super) fn describe_zones(cx: &mut Context, mut search: Search) -> Result<Value> {
    const ZONES: Listing<Zone> = Listing {
        set: "availabilityZoneInfo",
        max_page: 1000,
        tags: |_| None,
        fields: &[
            ("zone-name", |it| vec![it.name.clone()]),
            ("zone-id", |it| vec![it.id.clone()]),
            ("zone-type", |it| vec![it.kind.clone()]),
        ],
    };
    let region = &cx.account.region;
    let standard = ('a'..='f').map(|letter| (format!("{region}{letter}"), "availability-zone".to_owned()));
    let zones = standard.chain(cx.account.extra_zones.clone());
    let mut zones: BTreeMap<_, _> =
        zones.map(|(name, kind)| (name.clone(), Zone { id: zone_id(region, &name), name, kind })).collect();
    let wanted = std::mem::take(&mut search.ids);
    zones.retain(|name, zone| wanted.is_empty() || wanted.contains(name) || wanted.contains(&zone.id));
    require!(zones.len() >= wanted.len(), INVALID, "Invalid availability zone among {wanted:?}");
    search.run(&ZONES, &zones, |zone| {
        json!({
            "zoneName": zone.name,
            "zoneId": zone.id,
            "zoneType": zone.kind,
            "zoneState": "available",
            "regionName": region,
        })
    })
}

pub(crate) fn add_subnet(cx: &mut Context, spec: SubnetSpec) -> Result<String> {
    let SubnetSpec { vpc_id, zone, cidr, ipv6_cidr, free_addresses, outpost_arn, tags } = spec;
    let (cidr, ipv6_cidr) = (cidr.trunc(), ipv6_cidr.map(|it| it.trunc()));
    let vpc = find(&cx.account.vpcs, &vpc_id)?;
    require!(cx.account.zone_type(&zone).is_some(), INVALID, "The availability zone '{zone}' is not valid");
    let inside = |block: IpNet| vpc.cidrs.iter().any(|it| it.contains(&block));
    let valid = cidr.prefix_len() <= 28 && inside(cidr.into());
    require!(valid, "InvalidSubnet.Range", "The CIDR '{cidr}' is invalid.");
    let valid = ipv6_cidr.is_none_or(|it| it.prefix_len() <= 64 && inside(it.into()));
    require!(valid, "InvalidSubnet.Range", "The IPv6 CIDR must be a /64 or larger within the VPC's.");
    let overlaps = |it: &Subnet| it.vpc_id == vpc_id && (it.cidr.contains(&cidr) || cidr.contains(&it.cidr));
    require!(
        !cx.account.subnets.values().any(overlaps),
        "InvalidSubnet.Conflict",
        "The CIDR '{cidr}' conflicts with another subnet"
    );

    // AWS keeps the first four addresses of a subnet, and the last.
    let free_addresses = free_addresses.unwrap_or(cidr.hostmask().to_bits() - 4);
    let id = cx.account.ec2_id("subnet");
    let subnet = Subnet {
        id: id.clone(),
        vpc_id,
        zone,
        cidr,
        ipv6_cidr,
        outpost_arn,
        free_addresses,
        next_host: 0,
        tags,
    };
    cx.account.subnets.insert(id.clone(), subnet);
    Ok(id)
}

request!(CreateSubnet {
    vpc_id: String,
    cidr_block: Ipv4Net,
    ipv6_cidr_block: Option<Ipv6Net>,
    availability_zone: Option<String>,
    outpost_arn: Option<String>,
    #[serde(default, alias = "TagSpecification")]
    tag_specifications: Vec<Specification>,
});

pub(super) fn create_subnet(cx: &mut Context, request: CreateSubnet) -> Result<Value> {
    let spec = SubnetSpec {
        vpc_id: request.vpc_id,
        zone: request.availability_zone.unwrap_or_else(|| format!("{}a", cx.account.region)),
        cidr: request.cidr_block,
        ipv6_cidr: request.ipv6_cidr_block,
        free_addresses: None,
        outpost_arn: request.outpost_arn,
        tags: tag::specified(request.tag_specifications, "subnet")?,
    };
    let id = add_subnet(cx, spec)?;
    Ok(json!({ "subnet": render_subnet(cx.account, find(&cx.account.subnets, &id)?) }))
}

pub(super) fn describe_subnets(cx: &mut Context, search: Search) -> Result<Value> {
    const SUBNETS: Listing<Subnet> = Listing {
        set: "subnetSet",
        max_page: 1000,
        tags: |it| Some(&it.tags),
        fields: &[
            ("subnet-id", |it| vec![it.id.clone()]),
            ("vpc-id", |it| vec![it.vpc_id.clone()]),
            ("availability-zone", |it| vec![it.zone.clone()]),
        ],
    };
    search.run(&SUBNETS, &cx.account.subnets, |subnet| render_subnet(cx.account, subnet))
}

fn render_subnet(account: &Account, subnet: &Subnet) -> Value {
    json!({
        "subnetId": subnet.id,
        "subnetArn": account.arn("ec2", &format!("subnet/{}", subnet.id)),
        "vpcId": subnet.vpc_id,
        "ownerId": ACCOUNT_ID,
        "state": "available",
        "availabilityZone": subnet.zone,
        "availabilityZoneId": zone_id(&account.region, &subnet.zone),
        "cidrBlock": subnet.cidr,
        "ipv6CidrBlockAssociationSet": ipv6_associations(subnet.ipv6_cidr.map(IpNet::V6)),
        "availableIpAddressCount": subnet.free_addresses,
        "outpostArn": subnet.outpost_arn,
        "tagSet": tag::render(&subnet.tags),
    })
}

pub(crate) fn add_route_table(
    cx: &mut Context,
    vpc_id: &str,
    subnet_ids: Vec<String>,
    public: bool,
) -> Result<String> {
    find(&cx.account.vpcs, vpc_id)?;
    subnet_ids.iter().try_for_each(|id| find(&cx.account.subnets, id).map(drop))?;
    cx.account
        .route_tables
        .values_mut()
        .for_each(|table| table.subnet_ids.retain(|id| !subnet_ids.contains(id)));
    let id = cx.account.ec2_id("rtb");
    let internet_gateway = public.then(|| vpc_id.replacen("vpc", "igw", 1));
    let table =
        RouteTable { id: id.clone(), vpc_id: vpc_id.to_owned(), main: false, subnet_ids, internet_gateway };
    cx.account.route_tables.insert(id.clone(), table);
    Ok(id)
}

pub(super) fn describe_route_tables(cx: &mut Context, search: Search) -> Result<Value> {
    const TABLES: Listing<RouteTable> = Listing {
        set: "routeTableSet",
        max_page: 100,
        tags: |_| None,
        fields: &[
            ("vpc-id", |it| vec![it.vpc_id.clone()]),
            ("association.subnet-id", |it| it.subnet_ids.clone()),
            ("association.main", |it| vec![it.main.to_string()]),
        ],
    };
    search.run(&TABLES, &cx.account.route_tables, |table| {
        let subnets = table.main.then_some(None).into_iter().chain(table.subnet_ids.iter().map(Some));
        let associations = subnets.map(|subnet| {
            let state = json!({ "state": "associated" });
            json!({
                "routeTableId": table.id,
                "main": subnet.is_none(),
                "subnetId": subnet,
                "associationState": state,
            })
        });
        let local =
            cx.account.vpcs.get(&table.vpc_id).and_then(|vpc| vpc.cidrs.first()).map(|it| (*it, "local"));
        let internet = table.internet_gateway.as_deref().map(|gateway| (IpNet::default(), gateway));
        let routes = local.into_iter().chain(internet);
        let routes = routes.map(|(to, via)| {
            json!({
                "destinationCidrBlock": to,
                "gatewayId": via,
                "state": "active",
            })
        });
        json!({
            "routeTableId": table.id,
            "vpcId": table.vpc_id,
            "associationSet": associations.collect::<Value>(),
            "routeSet": routes.collect::<Value>(),
        })
    })
}
