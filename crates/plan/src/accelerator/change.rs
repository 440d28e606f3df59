//! The writes to an accelerator, and what each does to it.

use std::collections::BTreeSet;

use albatross_model::Tags;
use albatross_model::accelerator::{
    Accelerator, AddressType, Endpoint, EndpointGroup, Listener, LiveAccelerator, PortOverride,
};

/// Each is named as its call is, and `arn` is that of what it writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Its listeners come later.
    CreateAccelerator(Accelerator),
    UpdateAccelerator {
        name: String,
        address_type: AddressType,
        is_enabled: bool,
    },
    DeleteAccelerator,
    TagResource(Tags),
    UntagResource(Vec<String>),
    /// Its groups come later.
    CreateListener(Listener),
    UpdateListener(Listener),
    DeleteListener {
        arn: String,
    },
    CreateEndpointGroup {
        arn: String,
        group: EndpointGroup,
    },
    /// Unset `endpoints` stay as they are.
    UpdateEndpointGroup {
        arn: String,
        dial: i32,
        overrides: BTreeSet<PortOverride>,
        endpoints: Option<Vec<Endpoint>>,
    },
    DeleteEndpointGroup {
        arn: String,
    },
    AddEndpoints {
        arn: String,
        endpoints: Vec<Endpoint>,
    },
    RemoveEndpoints {
        arn: String,
        endpoints: Vec<Endpoint>,
    },
}

impl Change {
    pub fn action(&self) -> &'static str {
        match self {
            Self::CreateAccelerator(_) => "CreateAccelerator",
            Self::UpdateAccelerator { .. } => "UpdateAccelerator",
            Self::DeleteAccelerator => "DeleteAccelerator",
            Self::TagResource(_) => "TagResource",
            Self::UntagResource(_) => "UntagResource",
            Self::CreateListener(_) => "CreateListener",
            Self::UpdateListener(_) => "UpdateListener",
            Self::DeleteListener { .. } => "DeleteListener",
            Self::CreateEndpointGroup { .. } => "CreateEndpointGroup",
            Self::UpdateEndpointGroup { .. } => "UpdateEndpointGroup",
            Self::DeleteEndpointGroup { .. } => "DeleteEndpointGroup",
            Self::AddEndpoints { .. } => "AddEndpoints",
            Self::RemoveEndpoints { .. } => "RemoveEndpoints",
        }
    }

    /// The accelerator after this change. `created` is the ARN that AWS answered a creation with.
    pub fn apply(&self, live: Option<LiveAccelerator>, created: &str) -> Option<LiveAccelerator> {
        if let Self::CreateAccelerator(spec) = self {
            let spec = Accelerator { listeners: Vec::new(), ..spec.clone() };
            return Some(LiveAccelerator {
                arn: created.to_owned(),
                spec,
                is_enabled: true,
                ..LiveAccelerator::default()
            });
        }
        let mut live = live.filter(|_| *self != Self::DeleteAccelerator)?;
        live.is_deployed &= matches!(self, Self::TagResource(_) | Self::UntagResource(_));
        let (spec, created) = (&mut live.spec, created.to_owned());
        match self {
            Self::CreateAccelerator(_) | Self::DeleteAccelerator => {}
            Self::UpdateAccelerator { name, address_type, is_enabled } => {
                (spec.name, spec.address_type, live.is_enabled) = (name.clone(), *address_type, *is_enabled);
            }
            Self::TagResource(tags) => spec.tags.extend(tags.clone()),
            Self::UntagResource(keys) => spec.tags.retain(|key, _| !keys.contains(key)),
            Self::CreateListener(new) => {
                spec.listeners.push(Listener { arn: created, groups: Vec::new(), ..new.clone() })
            }
            Self::UpdateListener(new) => {
                for one in spec.listeners.iter_mut().filter(|one| one.arn == new.arn) {
                    *one = Listener { groups: std::mem::take(&mut one.groups), ..new.clone() };
                }
            }
            Self::DeleteListener { arn } => spec.listeners.retain(|one| one.arn != *arn),
            Self::CreateEndpointGroup { arn, group } => {
                let listener = spec.listeners.iter_mut().find(|one| one.arn == *arn);
                listener.into_iter().for_each(|one| {
                    one.groups.push(EndpointGroup {
                        arn: created.clone(),
                        is_partial: false,
                        ..group.clone()
                    })
                });
            }
            Self::DeleteEndpointGroup { arn } => {
                spec.listeners.iter_mut().for_each(|one| one.groups.retain(|group| group.arn != *arn))
            }
            Self::UpdateEndpointGroup { arn, dial, overrides, endpoints } => edit(spec, arn, |group| {
                (group.dial, group.overrides) = (*dial, overrides.clone());
                endpoints.iter().for_each(|all| group.endpoints.clone_from(all));
            }),
            Self::AddEndpoints { arn, endpoints } => {
                edit(spec, arn, |group| group.endpoints.extend(endpoints.clone()))
            }
            Self::RemoveEndpoints { arn, endpoints } => {
                edit(spec, arn, |group| group.endpoints.retain(|one| !endpoints.contains(one)))
            }
        }
        Some(live)
    }
}

fn edit(spec: &mut Accelerator, arn: &str, change: impl FnMut(&mut EndpointGroup)) {
    spec.listeners
        .iter_mut()
        .flat_map(|one| &mut one.groups)
        .filter(|group| group.arn == arn)
        .for_each(change);
}
