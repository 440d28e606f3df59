//! What keeps every program in the sandbox away from real AWS and from the network.

use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_sim::REGION;

/// A command that can reach no AWS but the one at `endpoint`, which must be on loopback.
///
/// It inherits only `PATH`, so none of the user's profiles, credentials, proxies or kubeconfigs apply.
pub fn loopback_command(program: impl AsRef<OsStr>, endpoint: &str) -> Result<Command> {
    let url: reqwest::Url = endpoint.parse()?;
    ensure!(url.host_str() == Some("127.0.0.1"), "the AWS endpoint {endpoint} is not on 127.0.0.1");
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs([
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "sandbox"),
        ("AWS_SECRET_ACCESS_KEY", "sandbox"),
        ("AWS_REGION", REGION),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("KUBECONFIG", "/dev/null"),
    ]);
    Ok(command)
}

/// The start of an HTTP client for servers on loopback: no proxy, no redirects, no system roots.
pub fn http_client() -> reqwest::ClientBuilder {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .timeout(Duration::from_secs(30))
}

/// A command that runs in a network namespace of its own, where only loopback exists.
pub fn isolated_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("unshare");
    command.args(unshare_args("--net"));
    command.args(["sh", "-c", r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$0" "$@""#]);
    command.arg(program);
    command
}

/// Whether this process has no route to anywhere but loopback, as under [`isolated_command`].
pub fn is_isolated() -> Result<bool> {
    let routes = std::fs::read_to_string("/proc/self/net/route").context("reading the routing table")?;
    Ok(routes.lines().skip(1).all(|route| route.starts_with("lo\t")))
}

/// The arguments of `unshare` for one new namespace. Users other than root need a user namespace too.
pub(crate) fn unshare_args(namespace: &str) -> Vec<&str> {
    if rustix::process::geteuid().is_root() { vec![namespace] } else { vec![namespace, "--map-root-user"] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_sees_only_the_loopback_account() {
        let output = loopback_command("env", "http://127.0.0.1:1").unwrap().output().unwrap();
        let environment = String::from_utf8(output.stdout).unwrap();
        assert!(environment.contains("AWS_EC2_METADATA_DISABLED=true\n"));
        assert!(environment.contains("AWS_ENDPOINT_URL=http://127.0.0.1:1\n"));
        assert!(!environment.contains("CARGO"), "inherited: {environment}");
    }

    #[test]
    fn an_endpoint_elsewhere_is_refused() {
        assert!(loopback_command("env", "http://aws.invalid").is_err());
    }
}
