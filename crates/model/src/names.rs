//! The parts that generated names are made of. They equal upstream's byte for byte.

use std::fmt::Display;

use sha2::{Digest, Sha256};

/// The first ten hex digits of the SHA-256 of the parts, joined with nothing between them.
pub fn hash(parts: &[&dyn Display]) -> String {
    let joined: String = parts.iter().map(ToString::to_string).collect();
    hex::encode(&Sha256::digest(joined)[..5])
}

/// The first `limit` ASCII letters and digits of `text`.
pub fn alphanumerics(text: &str, limit: usize) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).take(limit).collect()
}

/// The name of a resource that is made for an object.
pub fn for_object(object: &crate::ObjectName, hashed: &[&dyn Display]) -> String {
    format!("k8s-{}-{}-{}", alphanumerics(&object.namespace, 8), alphanumerics(&object.name, 8), hash(hashed))
}

/// The name of a resource that is made for a stack as a whole.
pub fn for_stack(stack: &crate::StackId, hashed: &[&dyn Display]) -> String {
    match stack {
        crate::StackId::Group(name) | crate::StackId::Overflow(name, _) | crate::StackId::Existing(name) => {
            format!("k8s-{}-{}", alphanumerics(name, 17), hash(hashed))
        }
        crate::StackId::Ingress(object)
        | crate::StackId::Service(object)
        | crate::StackId::Gateway(_, object) => for_object(object, hashed),
    }
}

/// The name of the cluster's shared backend security group.
pub fn backend_security_group(cluster: &str) -> String {
    format!("k8s-traffic-{}-{}", alphanumerics(cluster, 232), hash(&[&cluster]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ObjectName, Scheme, StackId};

    const CLUSTER: &str = "e2e-e2e-kops-aws-aws-load-balancer-controller.tests-kops-aws.k8s.io";

    #[test]
    fn names_equal_those_that_upstream_made_on_aws() {
        let alone = StackId::Ingress(ObjectName::new("aws-lb-e2e-a9e3d0", "ing"));
        let group = StackId::Group("e2e-group.a9af21f5".into());
        assert_eq!(
            for_stack(&alone, &[&CLUSTER, &alone, &Scheme::InternetFacing]),
            "k8s-awslbe2e-ing-b1ff35ee94"
        );
        assert_eq!(for_stack(&group, &[&CLUSTER, &group]), "k8s-e2egroupa9af21f5-5d83b6cad9");
        assert_eq!(
            backend_security_group(CLUSTER),
            "k8s-traffic-e2ee2ekopsawsawsloadbalancercontrollertestskopsawsk8sio-644d3f0d9a"
        );
    }
}
