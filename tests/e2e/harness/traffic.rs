//! Requests through load balancers, which are given by DNS name. A URL is a path, for HTTP on port 80, or
//! whole, like `https://shop.example.com:8443/cart`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::*;

impl World {
    /// Sends one GET.
    pub async fn get(&self, load_balancer: &str, url: &str) -> Result<Reply> {
        self.send(&Request::new(load_balancer, url)).await
    }

    /// Sends one request.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        request.send(&self.aws).await
    }

    /// Waits until a GET is answered by a Pod of `app`.
    pub async fn serves(&self, load_balancer: &str, url: &str, app: &str) -> Echo {
        self.reaches(&Request::new(load_balancer, url), app).await
    }

    /// Waits until a request is answered by a Pod of `app`.
    pub async fn reaches(&self, request: &Request, app: &str) -> Echo {
        self.answered_by(app, &format!("{request:?}"), async || self.send(request).await?.echo()).await
    }

    /// Waits until a line sent to a TCP port is answered by a Pod of `app`. [`ping_tcp`] sends just one.
    pub async fn serves_tcp(&self, load_balancer: &str, port: u16, app: &str) -> Echo {
        let ping = async || ping_tcp(&self.aws, load_balancer, port, None).await;
        self.answered_by(app, &format!("TCP port {port}"), ping).await
    }

    /// Waits until a datagram is answered by a Pod of `app`. [`ping_udp`] sends just one.
    pub async fn serves_udp(&self, load_balancer: &str, port: u16, app: &str) -> Echo {
        let ping = async || ping_udp(&self.aws, load_balancer, port, None).await;
        self.answered_by(app, &format!("UDP port {port}"), ping).await
    }

    async fn answered_by(&self, app: &str, what: &str, mut ask: impl AsyncFnMut() -> Result<Echo>) -> Echo {
        self.until(&format!("{app} to answer {what}"), async || {
            let echo = ask().await?;
            ensure!(echo.app == app, "{} answered", echo.pod);
            Ok(echo)
        })
        .await
    }

    /// Waits until a GET has this status.
    pub async fn answers(&self, load_balancer: &str, url: &str, status: u16) -> Reply {
        self.until(&format!("status {status} from {url}"), async || {
            let reply = self.get(load_balancer, url).await?;
            ensure!(reply.status == status, "status {}: {}", reply.status, reply.body);
            Ok(reply)
        })
        .await
    }

    /// Waits until `app` has `count` Pods, and a run of requests all succeed and reach each of them.
    pub async fn spreads_over(&self, load_balancer: &str, url: &str, app: &str, count: usize) {
        let pods = self.pods(app, count).await;
        let wanted: BTreeSet<_> = pods.iter().map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect();
        self.until(&format!("{url} to reach {wanted:?}"), async || {
            let mut reached = BTreeSet::new();
            for _ in 0..10 * count {
                reached.insert(self.get(load_balancer, url).await?.echo()?.pod);
            }
            ensure!(reached == wanted, "it reached {reached:?}");
            Ok(())
        })
        .await;
    }
}
