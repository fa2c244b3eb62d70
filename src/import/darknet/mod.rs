//! Darknet's cfg and weights files.

mod cfg;
mod layer;
mod lower;
mod weights;

use std::path::Path;

use self::cfg::CfgSection;
use self::layer::CfgLayer;
use self::lower::Assembly;
use self::weights::WeightsFile;
use super::loading::{LoadOptions, Loaded};
use super::refusal::{Cause, Place, Problem, refusal};
use crate::error::{Built, Error, Result};
use crate::limits;
use crate::model::Model;
use crate::model::builder::Builder;

pub fn recognises(text: &str) -> bool {
    cfg::lines(text).find_map(|(_, line)| cfg::heading(line)).is_some_and(|kind| kind == "net" || kind == "network")
}

pub fn read(path: &Path, text: &str, options: &LoadOptions) -> Result<Loaded> {
    let in_cfg = |cause| Error::file(path, cause);
    let mut sections = cfg::parse(text).map_err(in_cfg)?;
    let forked = sections.iter().any(CfgSection::needs_the_fork);
    let (builder, layers) = parse_sections(&mut sections).map_err(in_cfg)?;

    let weights_path = options.weights.clone().unwrap_or_else(|| path.with_extension("weights"));
    if options.weights.is_none() && !weights_path.exists() {
        return Err(in_cfg(format!("its weights are not in {}; name them with --weights", weights_path.display())));
    }
    let bytes = bytes::Bytes::from(limits::read_file(&weights_path)?);
    let mismatch =
        |cause| Error::file(&weights_path, format!("{cause}; is it whole, and made for {}?", path.display()));
    let mut assembly = Assembly::new(builder, WeightsFile::new(&bytes).map_err(mismatch)?, forked);
    for (number, (layer, section)) in layers.iter().zip(&sections[1..]).enumerate() {
        match assembly.add(layer) {
            Ok(()) => {}
            Err(cause) if assembly.weights.ran_out => return Err(mismatch(format!("layer {number}: {cause}"))),
            Err(cause) => return Err(in_cfg(format!("{}: {cause}", place(section)))),
        }
    }
    if let left @ 1.. = assembly.weights.bytes_left() {
        return Err(mismatch(format!("{left} bytes are left after the last layer")));
    }
    let network = assembly.finish(options).map_err(in_cfg)?;
    Ok(Loaded { shared: vec![bytes], ..Loaded::new(Model::Network(network), vec![weights_path]) })
}

/// Reads every section before any weight, so that one message can list all that is not supported.
fn parse_sections(sections: &mut [CfgSection]) -> Built<(Builder, Vec<CfgLayer>)> {
    let (net, rest) = sections.split_first_mut().ok_or("there is no [net] section")?;
    let mut problems = Vec::new();
    let builder = start(net).map_err(|cause| problems.push(problem(net, cause)));
    let parse = |section: &mut CfgSection| {
        CfgLayer::parse(section).map_err(|cause| problems.push(problem(section, cause))).ok()
    };
    let layers = rest.iter_mut().filter_map(parse).collect();
    match builder {
        Ok(builder) if problems.is_empty() => Ok((builder, layers)),
        _ => Err(refusal(&problems)),
    }
}

fn start(net: &mut CfgSection) -> Built<Builder> {
    let shape = match (net.count("inputs", 0)?, net.count("channels", 0)?) {
        (inputs @ 1.., 0) => vec![1, inputs],
        (_, 0) => return Err("channels is missing or zero".into()),
        (_, channels) => vec![1, channels, net.required("height")?, net.required("width")?],
    };
    net.finish()?;
    Builder::new("input", &shape)
}

fn problem(section: &CfgSection, cause: impl Into<Cause>) -> Problem {
    Problem {
        kind: format!("[{}]", section.kind.escape_debug()),
        place: Place::Line(section.line),
        cause: cause.into(),
    }
}

fn place(section: &CfgSection) -> String {
    format!("[{}] at line {}", section.kind.escape_debug(), section.line)
}
