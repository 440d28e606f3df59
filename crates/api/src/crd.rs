//! The CustomResourceDefinitions, generated from the types.
//!
//! They replace those of the AWS Load Balancer Controller, so they accept and keep all that its do.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
    ValidationRule,
};
use kube::CustomResourceExt;

use crate::accelerator::GlobalAccelerator;
use crate::gateway::{ListenerRuleConfiguration, LoadBalancerConfiguration, TargetGroupConfiguration};
use crate::{ALBTargetControlConfig, IngressClassParams, TargetGroupBinding, v1alpha1};

/// The definitions that albatross ships. Those of Gateway API itself are not among them.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        bindings(),
        class_params(),
        configuration(LoadBalancerConfiguration::crd(), &[]),
        configuration(TargetGroupConfiguration::crd(), &[("SERVICE-NAME", ".spec.targetReference.name", 0)]),
        configuration(ListenerRuleConfiguration::crd(), &[]),
        finish(
            ALBTargetControlConfig::crd(),
            &[("IMAGE", ".spec.image", 0), ("DESTINATION", ".spec.destinationAddress", 0)],
            |_| {},
        ),
        accelerators(),
    ]
}

/// A Gateway's configuration kinds are also served as `v1beta1`, with the same fields.
fn configuration(
    mut crd: CustomResourceDefinition,
    columns: &[(&str, &str, i32)],
) -> CustomResourceDefinition {
    for mut older in crd.spec.versions.clone() {
        (older.name, older.storage, older.deprecated) = ("v1beta1".to_owned(), false, Some(true));
        crd.spec.versions.push(older);
    }
    finish(crd, columns, |_| {})
}

fn accelerators() -> CustomResourceDefinition {
    let columns = [
        ("ACCELERATOR-NAME", ".spec.name", 0),
        ("DNS-NAME", ".status.dnsName", 0),
        ("TYPE", ".spec.ipAddressType", 0),
        ("STATUS", ".status.status", 0),
        ("ARN", ".status.acceleratorARN", 1),
    ];
    finish(GlobalAccelerator::crd(), &columns, |_| {})
}

fn bindings() -> CustomResourceDefinition {
    let columns = [
        ("SERVICE-NAME", ".spec.serviceRef.name", 0),
        ("SERVICE-PORT", ".spec.serviceRef.port", 0),
        ("TARGET-TYPE", ".spec.targetType", 0),
        ("ARN", ".spec.targetGroupARN", 1),
        ("NAME", ".spec.targetGroupName", 2),
        ("READY", r#".status.conditions[?(@.type=="Ready")].status"#, 1),
    ];
    let mut crd = TargetGroupBinding::crd();
    for mut older in v1alpha1::TargetGroupBinding::crd().spec.versions {
        older.storage = false;
        crd.spec.versions.insert(0, older);
    }
    finish(crd, &columns, |_| {})
}

fn class_params() -> CustomResourceDefinition {
    let columns = [
        ("GROUP-NAME", ".spec.group.name", 0),
        ("SCHEME", ".spec.scheme", 0),
        ("IP-ADDRESS-TYPE", ".spec.ipAddressType", 0),
    ];
    finish(IngressClassParams::crd(), &columns, |spec| {
        spec.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: "!(has(self.prefixListsIDs) && has(self.PrefixListsIDs))".into(),
            message: Some(
                "prefixListsIDs and PrefixListsIDs are two spellings of one field; set only one".into(),
            ),
            ..ValidationRule::default()
        }]);
    })
}

fn finish(
    mut crd: CustomResourceDefinition,
    columns: &[(&str, &str, i32)],
    edit_spec: impl Fn(&mut JSONSchemaProps),
) -> CustomResourceDefinition {
    let column = |name: &str, path: &str, kind: &str, priority| CustomResourceColumnDefinition {
        name: name.into(),
        json_path: path.into(),
        type_: kind.into(),
        priority: Some(priority).filter(|&priority| priority > 0),
        ..CustomResourceColumnDefinition::default()
    };
    let keeps_defaults = !matches!(crd.spec.names.kind.as_str(), "TargetGroupBinding" | "IngressClassParams");
    crd.spec.names.categories = None;
    crd.spec.names.short_names = None;
    for version in &mut crd.spec.versions {
        let columns = columns.iter().map(|&(name, path, priority)| column(name, path, "string", priority));
        let age = column("AGE", ".metadata.creationTimestamp", "date", 0);
        version.additional_printer_columns = Some(columns.chain([age]).collect());
        version.subresources.take_if(|subresources| subresources.status.is_none());
        if let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            (root.required, root.title) = (None, None);
            make_plain(root, keeps_defaults);
            if let Some(spec) = root.properties.as_mut().and_then(|fields| fields.get_mut("spec")) {
                // The API server would check it against the schema, and store it in an object that has no spec.
                spec.default = None;
                edit_spec(spec);
            }
        }
    }
    crd
}

/// Takes out nulls, so that the API server drops null fields. Defaults go too, where upstream's CRD has none.
fn make_plain(schema: &mut JSONSchemaProps, keeps_defaults: bool) {
    schema.default.take_if(|_| !keeps_defaults);
    schema.nullable = None;
    schema.enum_.iter_mut().for_each(|values| values.retain(|value| !value.0.is_null()));
    for (name, field) in schema.properties.iter_mut().flatten() {
        if name.ends_with("Selector") && field.additional_properties.is_none() {
            field.x_kubernetes_map_type = Some("atomic".into());
        }
        make_plain(field, keeps_defaults);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        make_plain(item, keeps_defaults);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;

    #[test]
    fn the_shipped_definitions_are_those_of_the_types() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let update = "UPDATE_CRDS=1 scripts/test --lib crd";
        for crd in crds() {
            let yaml = serde_saphyr::to_string(&crd).unwrap();
            assert_eq!(serde_saphyr::from_str::<CustomResourceDefinition>(&yaml).unwrap(), crd);
            let text = format!("# Generated from crates/api by `{update}`.\n{yaml}");
            for folder in ["config/crd", "charts/albatross/crds"] {
                let file = format!("{folder}/{}.yaml", crd.spec.names.plural);
                if std::env::var_os("UPDATE_CRDS").is_some() {
                    std::fs::write(root.join(&file), &text).unwrap();
                }
                let shipped = std::fs::read_to_string(root.join(&file)).unwrap_or_default();
                assert!(shipped.lines().eq(text.lines()), "{file} is stale; run `{update}`");
            }
        }
    }

    #[test]
    fn class_params_need_no_spec() {
        let bare = json!({"apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "IngressClassParams", "metadata": {"name": "alb"}});
        let params: IngressClassParams = serde_json::from_value(bare).unwrap();
        assert_eq!(params, IngressClassParams::new("alb", Default::default()));
    }
}
