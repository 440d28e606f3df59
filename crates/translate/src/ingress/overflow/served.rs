//! What the other ALBs of a group need of a member's last good version.

use albatross_model::Condition;

use super::profile::hash;
use crate::ingress::Contribution;
use crate::ingress::matching::canonical;

#[derive(Debug)]
pub struct Served {
    pub(super) uid: String,
    /// It has no route and no backend.
    pub(in crate::ingress) shared: Contribution,
    /// Those of each route.
    pub(in crate::ingress) conditions: Vec<Vec<Condition>>,
}

impl Served {
    pub fn of(uid: &str, good: &Contribution) -> Self {
        let shared = Contribution {
            routes: Vec::new(),
            default_backend: None,
            targets: Default::default(),
            imports: false,
            awaits_secret: false,
            ..good.clone()
        };
        let conditions = good.routes.iter().map(|route| canonical(&route.conditions)).collect();
        Self { uid: uid.to_owned(), shared, conditions }
    }

    /// Versions for which this is equal set the same for the group.
    pub(super) fn settings(&self) -> u64 {
        let Contribution { alb, class, frontend_nlb, tags, ports, ssl_policy, cidrs, prefix_lists, .. } =
            &self.shared;
        hash(
            serde_json::to_string(&(alb, class, frontend_nlb, tags, ports, ssl_policy, cidrs, prefix_lists))
                .ok(),
        )
    }
}
