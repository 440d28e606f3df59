//! The writes to Global Accelerator.

use std::collections::BTreeSet;

use albatross_model::Tags;
use albatross_model::accelerator::{Endpoint, EndpointGroup, Listener, LiveAccelerator, PortOverride};
use albatross_plan::accelerator::Change;
use aws_sdk_globalaccelerator::types as sdk;

use super::{call, read_accelerator};
use crate::{Aws, Error};

fn tags(all: &Tags) -> Option<Vec<sdk::Tag>> {
    all.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build().ok()).collect()
}

fn ranges(listener: &Listener) -> Option<Vec<sdk::PortRange>> {
    Some(
        listener
            .ports
            .iter()
            .map(|it| sdk::PortRange::builder().from_port(it.from_port).to_port(it.to_port).build())
            .collect(),
    )
}

fn overrides(all: &BTreeSet<PortOverride>) -> Option<Vec<sdk::PortOverride>> {
    let write = |it: &PortOverride| {
        sdk::PortOverride::builder().listener_port(it.listener_port).endpoint_port(it.endpoint_port).build()
    };
    Some(all.iter().map(write).collect())
}

fn configurations(all: &[Endpoint]) -> Vec<sdk::EndpointConfiguration> {
    let write = |it: &Endpoint| {
        let new = sdk::EndpointConfiguration::builder().endpoint_id(&it.id).weight(it.weight);
        new.client_ip_preservation_enabled(it.preserves_client_address).build()
    };
    all.iter().map(write).collect()
}

fn identifiers(all: &[Endpoint]) -> Option<Vec<sdk::EndpointIdentifier>> {
    let write = |it: &Endpoint| {
        let new = sdk::EndpointIdentifier::builder().endpoint_id(&it.id);
        new.client_ip_preservation_enabled(it.preserves_client_address).build().ok()
    };
    all.iter().map(write).collect()
}

fn word<T: for<'a> From<&'a str>>(value: impl ToString) -> T {
    value.to_string().as_str().into()
}

impl Aws {
    /// Makes a change, and returns the accelerator as it is then. AWS makes one accelerator for each `token`.
    pub async fn change_accelerator(
        &self,
        live: Option<LiveAccelerator>,
        change: &Change,
        token: &str,
    ) -> Result<Option<LiveAccelerator>, Error> {
        let own = &live.as_ref().map(|live| live.arn.clone()).unwrap_or_default();
        let about = |resource: &str| call(change.action(), resource);
        // One token for all attempts at a call, since the SDK would make another for each.
        let once = &format!("{:032x}", rand::random::<u128>());
        let (mut created, mut answered) = (None, None);
        match change {
            Change::CreateAccelerator(spec) => {
                let request = self
                    .globalaccelerator()
                    .create_accelerator()
                    .name(&spec.name)
                    .enabled(true)
                    .idempotency_token(token);
                let request = request.ip_address_type(word(spec.address_type)).set_tags(tags(&spec.tags));
                let request =
                    request.set_ip_addresses(Some(spec.ip_addresses.clone()).filter(|all| !all.is_empty()));
                answered = self
                    .call(about(&spec.name).tagged(&spec.tags), || request.clone().send())
                    .await?
                    .accelerator;
                created = Some(answered.as_ref().and_then(|one| one.accelerator_arn.clone()));
            }
            Change::UpdateAccelerator { name, address_type, is_enabled } => {
                let request = self.globalaccelerator().update_accelerator().accelerator_arn(own).name(name);
                let request = request.ip_address_type(word(address_type)).enabled(*is_enabled);
                answered = self.call(about(own), || request.clone().send()).await?.accelerator;
            }
            Change::DeleteAccelerator => {
                self.call(about(own), || {
                    self.globalaccelerator().delete_accelerator().accelerator_arn(own).send()
                })
                .await?;
            }
            Change::TagResource(new) => {
                let request = self.globalaccelerator().tag_resource().resource_arn(own).set_tags(tags(new));
                self.call(about(own).tagged(new), || request.clone().send()).await?;
            }
            Change::UntagResource(keys) => {
                let request = self
                    .globalaccelerator()
                    .untag_resource()
                    .resource_arn(own)
                    .set_tag_keys(Some(keys.clone()));
                self.call(about(own), || request.clone().send()).await?;
            }
            Change::CreateListener(new) => {
                let request =
                    self.globalaccelerator().create_listener().accelerator_arn(own).idempotency_token(once);
                let request = request
                    .protocol(word(new.protocol))
                    .set_port_ranges(ranges(new))
                    .client_affinity(word(new.affinity));
                created = Some(
                    self.call(about(own), || request.clone().send())
                        .await?
                        .listener
                        .and_then(|one| one.listener_arn),
                );
            }
            Change::UpdateListener(new) => {
                let request = self.globalaccelerator().update_listener().listener_arn(&new.arn);
                let request = request
                    .protocol(word(new.protocol))
                    .set_port_ranges(ranges(new))
                    .client_affinity(word(new.affinity));
                self.call(about(&new.arn), || request.clone().send()).await?;
            }
            Change::DeleteListener { arn } => {
                self.call(about(arn), || self.globalaccelerator().delete_listener().listener_arn(arn).send())
                    .await?;
            }
            Change::CreateEndpointGroup { arn, group } => {
                let request = self
                    .globalaccelerator()
                    .create_endpoint_group()
                    .listener_arn(arn)
                    .idempotency_token(once);
                let request = request
                    .endpoint_group_region(&group.region)
                    .traffic_dial_percentage(group.dial_percentage());
                let request = request
                    .set_port_overrides(overrides(&group.overrides))
                    .set_endpoint_configurations(Some(configurations(&group.endpoints)));
                created = Some(
                    self.call(about(arn), || request.clone().send())
                        .await?
                        .endpoint_group
                        .and_then(|one| one.endpoint_group_arn),
                );
            }
            Change::UpdateEndpointGroup { arn, dial, overrides: ports, endpoints } => {
                let dial = EndpointGroup { dial: *dial, ..EndpointGroup::default() }.dial_percentage();
                let request = self
                    .globalaccelerator()
                    .update_endpoint_group()
                    .endpoint_group_arn(arn)
                    .traffic_dial_percentage(dial);
                let request = request
                    .set_port_overrides(overrides(ports))
                    .set_endpoint_configurations(endpoints.as_deref().map(configurations));
                self.call(about(arn), || request.clone().send()).await?;
            }
            Change::DeleteEndpointGroup { arn } => {
                self.call(about(arn), || {
                    self.globalaccelerator().delete_endpoint_group().endpoint_group_arn(arn).send()
                })
                .await?;
            }
            Change::AddEndpoints { arn, endpoints } => {
                let request = self
                    .globalaccelerator()
                    .add_endpoints()
                    .endpoint_group_arn(arn)
                    .set_endpoint_configurations(Some(configurations(endpoints)));
                self.call(about(arn), || request.clone().send()).await?;
            }
            Change::RemoveEndpoints { arn, endpoints } => {
                let request = self
                    .globalaccelerator()
                    .remove_endpoints()
                    .endpoint_group_arn(arn)
                    .set_endpoint_identifiers(identifiers(endpoints));
                self.call(about(arn), || request.clone().send()).await?;
            }
        }
        let created = created
            .map(|arn| arn.ok_or_else(|| about(own).incomplete("ARN")))
            .transpose()?
            .unwrap_or_default();
        tracing::info!(action = change.action(), accelerator = own, created, "modified");
        let after = change.apply(live, &created);
        Ok(match (after, answered.and_then(read_accelerator)) {
            (Some(after), Some(answered)) => {
                Some(LiveAccelerator { spec: after.spec, is_deployed: false, ..answered })
            }
            (after, _) => after,
        })
    }
}
