//! Estimates with their bounds, for people and for programs.

use serde_json::{Value, json};
use sievedb::sketch::Estimate;

pub fn json(estimate: Estimate) -> Value {
    json!({ "value": estimate.value, "low": estimate.low, "high": estimate.high })
}

/// `about 1,000 (95%: 980 to 1,020)`, with numbers in the form that `unit` gives them.
pub fn text(Estimate { value, low, high }: Estimate, unit: fn(u64) -> String) -> String {
    match high {
        u64::MAX => format!("at least {}", unit(low)),
        _ if low == high => unit(value),
        _ => format!("about {} (95%: {} to {})", unit(value), unit(low), unit(high)),
    }
}
