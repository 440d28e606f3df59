//! What one member adds to its stack, built on its own. The record keeps it as that member's last good version.

use albatross_translate::{gateway, ingress};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// An Ingress's is stored bare, and any other under a key that an Ingress's does not have.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Contribution {
    Gateway(Box<gateway::Contribution>),
    #[serde(untagged)]
    Ingress(Box<ingress::Contribution>),
}

impl Contribution {
    /// Goes up whenever a stored contribution would be misread.
    pub const FORMAT: u32 = ingress::Contribution::FORMAT;

    pub fn of_ingress(&self) -> Option<&ingress::Contribution> {
        if let Self::Ingress(contribution) = self { Some(contribution) } else { None }
    }

    pub(super) fn of_gateway(&self) -> Option<&gateway::Contribution> {
        if let Self::Gateway(contribution) = self { Some(contribution) } else { None }
    }
}

// Not derived, since serde's untagged enums cannot read a map with numbers for keys.
impl<'de> Deserialize<'de> for Contribution {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Keyed {
            gateway: Option<Box<gateway::Contribution>>,
        }
        let json = Box::<RawValue>::deserialize(from)?;
        match serde_json::from_str::<Keyed>(json.get()).map_err(Error::custom)?.gateway {
            Some(contribution) => Ok(Self::Gateway(contribution)),
            None => serde_json::from_str(json.get()).map(Self::Ingress).map_err(Error::custom),
        }
    }
}
