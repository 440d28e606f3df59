//! Writes to security groups.

use std::collections::BTreeSet;

use albatross_model::{Permission, SecurityGroup, Tags};
use albatross_plan::Output;
use aws_sdk_ec2::types as sdk;

use super::created;
use crate::client::Call;
use crate::wire::ec2::{write_permission, write_tags};
use crate::wire::non_empty;
use crate::{Aws, Error};

impl Aws {
    pub(crate) async fn create_security_group(&self, spec: &SecurityGroup) -> Result<Output, Error> {
        let call = Call::ec2("CreateSecurityGroup", &spec.name).tagged(&spec.tags);
        let tags = sdk::TagSpecification::builder()
            .resource_type(sdk::ResourceType::SecurityGroup)
            .set_tags(Some(write_tags(&spec.tags)));
        let request = (self.ec2().create_security_group())
            .vpc_id(self.vpc_id())
            .group_name(&spec.name)
            .description(&spec.description)
            .tag_specifications(tags.build());
        created(&call, "GroupId", self.call(call.clone(), || request.clone().send()).await?.group_id)
    }

    pub(super) async fn authorize_permissions(
        &self,
        id: &str,
        permissions: &BTreeSet<Permission>,
    ) -> Result<(), Error> {
        let request =
            self.ec2().authorize_security_group_ingress().group_id(id).set_ip_permissions(rules(permissions));
        self.call(Call::ec2("AuthorizeSecurityGroupIngress", id), || request.clone().send()).await.map(drop)
    }

    pub(super) async fn revoke_permissions(
        &self,
        id: &str,
        permissions: &BTreeSet<Permission>,
    ) -> Result<(), Error> {
        let request =
            self.ec2().revoke_security_group_ingress().group_id(id).set_ip_permissions(rules(permissions));
        self.call(Call::ec2("RevokeSecurityGroupIngress", id), || request.clone().send()).await.map(drop)
    }

    pub(crate) async fn delete_security_group(&self, id: &str) -> Result<(), Error> {
        let send = || self.ec2().delete_security_group().group_id(id).send();
        self.call(Call::ec2("DeleteSecurityGroup", id), send).await.map(drop)
    }

    pub(crate) async fn tag_security_group(&self, id: &str, tags: &Tags) -> Result<(), Error> {
        let send = || self.ec2().create_tags().resources(id).set_tags(Some(write_tags(tags))).send();
        self.call(Call::ec2("CreateTags", id).tagged(tags), send).await.map(drop)
    }

    pub(super) async fn untag_security_group(&self, id: &str, keys: &[String]) -> Result<(), Error> {
        // With no key at all, EC2 would delete every tag.
        let Some(tags) = non_empty(keys.iter().map(|key| sdk::Tag::builder().key(key).build())) else {
            return Ok(());
        };
        let send = || self.ec2().delete_tags().resources(id).set_tags(Some(tags.clone())).send();
        self.call(Call::ec2("DeleteTags", id), send).await.map(drop)
    }
}

fn rules(permissions: &BTreeSet<Permission>) -> Option<Vec<sdk::IpPermission>> {
    non_empty(permissions.iter().map(|permission| write_permission(permission, None)))
}
