//! `sievedb filter size`

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;
use sievedb::filter::{Kind, Shape};

use super::values::{KindName, parse_rate};
use crate::args::Reporting;
use crate::outcome::Outcome;
use crate::{output, units};

/// From any two of keys, rate and bits, work out the third
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// How many distinct keys the filter will hold
    #[arg(long, short = 'n', value_name = "N")]
    keys: Option<u64>,
    /// The share of absent keys that may pass, as 0.01 or 1%
    #[arg(long, short = 'p', value_name = "RATE", value_parser = parse_rate)]
    fpr: Option<f64>,
    /// The filter's size in bits
    #[arg(long, short = 'm', value_name = "M")]
    bits: Option<u64>,
    /// The kind to size [default: each in turn]
    #[arg(long)]
    kind: Option<KindName>,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Serialize)]
struct Sizing {
    kind: String,
    keys: u64,
    fpr: f64,
    bits: u64,
    bytes: u64,
    bits_per_key: f64,
    probes: u32,
}

impl Args {
    fn size(&self, kind: Kind) -> Result<Sizing> {
        let (shape, keys) = match (self.keys, self.fpr, self.bits) {
            (Some(keys), Some(rate), None) => (Shape::for_rate(kind, keys, rate)?, keys),
            (Some(keys), None, Some(bits)) => (Shape::for_bits(kind, keys, bits)?, keys),
            (None, Some(rate), Some(bits)) => {
                // The best number of probes depends on the rate alone.
                let probes = Shape::for_rate(kind, 1000, rate)?.probes();
                let shape = Shape::new(kind, bits, probes)?;
                (shape, shape.capacity(rate)?)
            }
            _ => bail!("give two of --keys, --fpr and --bits"),
        };
        Ok(Sizing {
            kind: kind.to_string(),
            keys,
            fpr: shape.rate(keys),
            bits: shape.bits(),
            bytes: shape.bits() / 8,
            bits_per_key: units::ratio(shape.bits(), keys),
            probes: shape.probes(),
        })
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let kinds = args.kind.as_ref().map_or(KindName::value_variants(), std::slice::from_ref);
    let (mut sizings, mut refusals) = (Vec::new(), Vec::new());
    for &kind in kinds {
        match args.size(kind.into()) {
            Ok(sizing) => sizings.push(sizing),
            Err(refusal) => refusals.push(refusal),
        }
    }
    // One kind may be over the size limit where the others are not.
    if sizings.is_empty() {
        return Err(refusals.remove(0));
    }
    refusals.iter().for_each(output::note);
    args.reporting.print(&sizings, |out| {
        let headings =
            ["kind", ">keys", ">false positives", ">bits", ">size", ">bits a key", ">probes"];
        let rows = sizings.iter().map(|sizing| {
            [
                sizing.kind.clone(),
                units::count(sizing.keys),
                units::percent(sizing.fpr),
                units::count(sizing.bits),
                units::bytes(sizing.bytes),
                units::number(sizing.bits_per_key),
                sizing.probes.to_string(),
            ]
        });
        Ok(output::table(out, headings, rows)?)
    })?;
    Ok(Outcome::Done)
}
