//! Writes to WAF and Shield.

use albatross_plan::Output;

use super::created;
use crate::client::Call;
use crate::{Aws, Error, Service};

impl Aws {
    pub(super) async fn set_web_acl(&self, arn: &str, acl: &str) -> Result<(), Error> {
        let call = |action| Call::new(Service::Wafv2, action, arn);
        if acl.is_empty() {
            let send = || self.wafv2().disassociate_web_acl().resource_arn(arn).send();
            return self.call(call("DisassociateWebACL"), send).await.map(drop);
        }
        let send = || self.wafv2().associate_web_acl().resource_arn(arn).web_acl_arn(acl).send();
        self.call(call("AssociateWebACL"), send).await.map(drop)
    }

    pub(super) async fn set_classic_web_acl(&self, arn: &str, acl: &str) -> Result<(), Error> {
        let call = |action| Call::new(Service::WafRegional, action, arn);
        if acl.is_empty() {
            let send = || self.waf_regional().disassociate_web_acl().resource_arn(arn).send();
            return self.call(call("DisassociateWebACL"), send).await.map(drop);
        }
        let send = || self.waf_regional().associate_web_acl().resource_arn(arn).web_acl_id(acl).send();
        self.call(call("AssociateWebACL"), send).await.map(drop)
    }

    pub(super) async fn create_protection(&self, arn: &str, name: &str) -> Result<Output, Error> {
        let call = Call::new(Service::Shield, "CreateProtection", arn);
        let send = || self.shield().create_protection().resource_arn(arn).name(name).send();
        created(&call, "ProtectionId", self.call(call.clone(), send).await?.protection_id)
    }

    pub(super) async fn delete_protection(&self, arn: &str, id: &str) -> Result<(), Error> {
        let send = || self.shield().delete_protection().protection_id(id).send();
        self.call(Call::new(Service::Shield, "DeleteProtection", arn), send).await.map(drop)
    }
}
