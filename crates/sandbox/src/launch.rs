//! How to start a controller the way its Deployment would.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{Api, PostParams};
use serde_json::{Value, json};

use crate::Sandbox;
use crate::manifest::{items, text};
use crate::release::Release;

/// A controller binary.
#[derive(Debug, Clone)]
pub enum Program {
    /// Ours.
    Albatross(PathBuf),
    /// The AWS Load Balancer Controller. It only starts if this process is isolated from the network.
    Upstream(PathBuf),
}

impl Program {
    /// Its path.
    pub fn binary(&self) -> &Path {
        let (Self::Albatross(path) | Self::Upstream(path)) = self;
        path
    }

    /// The binary named by `UPSTREAM_CONTROLLER`, if that is set.
    pub fn upstream() -> Option<Self> {
        std::env::var_os("UPSTREAM_CONTROLLER")
            .filter(|path| !path.is_empty())
            .map(|path| Self::Upstream(path.into()))
    }
}

/// Everything that a replica is started with. Change it freely between starts.
#[derive(Debug, Clone)]
pub struct Launch {
    /// The binary.
    pub program: Program,
    /// The Deployment's arguments, and `--aws-vpc-id`. The sandbox adds the ports and the way to the cluster.
    pub args: Vec<String>,
    /// The Deployment's variables. They go on top of the loopback environment.
    pub env: BTreeMap<String, String>,
    /// Where AWS is. It must be on loopback.
    pub aws_endpoint: String,
    /// Instead of a kubeconfig, give it a Pod's variables and files, in a private mount namespace.
    pub in_pod: bool,
    /// A kubeconfig for the ServiceAccount.
    pub kubeconfig: PathBuf,
    /// The Deployment's namespace.
    pub namespace: String,
    pub(crate) service_account: PathBuf,
    pub(crate) api_port: u16,
    /// The cluster IP of the Service that sends it webhook calls.
    pub(crate) webhook_service: Option<IpAddr>,
}

impl Launch {
    pub(crate) async fn prepare(sandbox: &Sandbox, release: &Release, program: Program) -> Result<Self> {
        let deployment = release.find("Deployment")?;
        let pod = &deployment["spec"]["template"]["spec"];
        let container = &pod["containers"][0];
        let (namespace, account) =
            (text(&deployment["metadata"]["namespace"]), text(&pod["serviceAccountName"]));

        let token = token(sandbox, namespace, account).await?;
        let file = |name: &str, content: &str| sandbox.scratch.write(&format!("{account}/{name}"), content);
        file("token", &token)?;
        file("namespace", namespace)?;
        file("ca.crt", sandbox.control_plane.certificate())?;
        let kubeconfig = sandbox.control_plane.kubeconfig_for(&token);

        let env = environment(container, namespace, account);
        let expand = |arg: &Value| {
            env.iter()
                .fold(text(arg).to_owned(), |arg, (name, value)| arg.replace(&format!("$({name})"), value))
        };
        let mut args: Vec<_> = items(&container["args"]).iter().map(expand).collect();
        args.push(format!("--aws-vpc-id={}", sandbox.network.vpc_id));
        args.extend(mount_certificate(sandbox, pod, namespace).await?);
        Ok(Self {
            program,
            args,
            env,
            aws_endpoint: sandbox.aws.endpoint(),
            in_pod: false,
            kubeconfig: sandbox.scratch.write(&format!("{account}.kubeconfig"), kubeconfig)?,
            namespace: namespace.to_owned(),
            service_account: sandbox.scratch.path(account),
            api_port: sandbox.control_plane.port(),
            webhook_service: None,
        })
    }
}

async fn token(sandbox: &Sandbox, namespace: &str, account: &str) -> Result<String> {
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest",
        "spec": {"expirationSeconds": 7 * 24 * 3600},
    });
    let accounts = Api::<ServiceAccount>::namespaced(sandbox.cluster.client(), namespace);
    let reply: Value =
        accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
    Ok(text(&reply["status"]["token"]).to_owned())
}

fn environment(container: &Value, namespace: &str, account: &str) -> BTreeMap<String, String> {
    let variable = |entry: &Value| {
        let value = match entry["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some("metadata.namespace") => namespace,
            Some("metadata.name" | "spec.serviceAccountName") => account,
            Some("spec.nodeName") => "node-0",
            _ => text(&entry["value"]),
        };
        (text(&entry["name"]).to_owned(), value.to_owned())
    };
    items(&container["env"]).iter().map(variable).collect()
}

/// Writes out the Secret that the Pod mounts, if it does, and returns the argument that points there.
async fn mount_certificate(sandbox: &Sandbox, pod: &Value, namespace: &str) -> Result<Option<String>> {
    let Some(name) = items(&pod["volumes"]).iter().find_map(|volume| volume["secret"]["secretName"].as_str())
    else {
        return Ok(None);
    };
    let secret = sandbox.cluster.get(&format!("secret/{namespace}/{name}")).await?;
    let secret = secret.with_context(|| format!("the Pod mounts Secret {name}, which does not exist"))?;
    for (key, value) in secret["data"].as_object().into_iter().flatten() {
        sandbox.scratch.write(&format!("secrets/{name}/{key}"), BASE64_STANDARD.decode(text(value))?)?;
    }
    Ok(Some(format!("--webhook-cert-dir={}", sandbox.scratch.path(&format!("secrets/{name}")).display())))
}
