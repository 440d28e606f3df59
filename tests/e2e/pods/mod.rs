//! What is added to Pods as they are created, and what happens as Pods and nodes go.

mod draining;
pub mod injectors;
mod nodes;

use crate::harness::*;

/// A Pod of the app `web`, with these containers.
fn pod(annotations: Value, containers: Value) -> Value {
    let metadata = json!({"name": "trial", "namespace": "default", "labels": {"app": "web"}, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}})
}

fn container(name: &str) -> Value {
    json!({"name": name, "image": "echo"})
}

impl World {
    pub async fn label(&self, namespace: &str, key: &str, value: &str) {
        self.patch(&format!("namespace/{namespace}"), json!({"metadata": {"labels": {key: value}}})).await;
    }

    /// The Pod as it would be stored, with the warnings; or null, with the refusal.
    async fn admit(&self, pod: &Value) -> (Value, String) {
        let file = must(self.scratch.write("pod.json", pod.to_string()));
        let ran =
            self.kubectl(&["create", "--dry-run=server", "-o", "json", "-f", file.to_str().unwrap()]).await;
        (serde_json::from_str(&ran.stdout).unwrap_or_default(), ran.stderr)
    }

    /// Waits for the watches of the API server and the controller, until a Pod is admitted as `is_wanted` says.
    async fn admits(&self, pod: &Value, is_wanted: impl Fn(&Value, &str) -> bool) -> Value {
        self.until("the Pod to be admitted as expected", async || {
            let (stored, said) = self.admit(pod).await;
            if is_wanted(&stored, &said) { Ok(stored) } else { Err(format!("{said}{}", stored["spec"])) }
        })
        .await
    }
}

/// The sleep of each container, and the grace period.
fn sleeps(pod: &Value) -> Value {
    let all =
        items(&pod["spec"]["containers"]).iter().map(|one| &one["lifecycle"]["preStop"]["sleep"]["seconds"]);
    json!([all.collect::<Vec<_>>(), pod["spec"]["terminationGracePeriodSeconds"]])
}
