//! What the schema of a GlobalAccelerator cannot check.

use albatross_model::accelerator::is_available_in;
use albatross_translate::accelerator::{check, controls};

use crate::review::{Admitted, Refusal, Request, Verdict};

pub fn validate(request: &Request, region: &str) -> Verdict {
    let object = request.object()?;
    if !request.keeps("/spec") {
        Refusal::if_any("invalid_spec", check(&object).iter().map(ToString::to_string).collect())?;
    }
    let mut warnings: Vec<_> = controls(&object).problems.iter().map(ToString::to_string).collect();
    warnings.extend(
        (!is_available_in(region)).then(|| format!("the partition of {region} has no Global Accelerator")),
    );
    Ok(Admitted { warnings, ..Admitted::default() })
}
