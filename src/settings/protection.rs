//! How the model is protected.

use std::path::PathBuf;

use super::field::{list, optional_path, protections, with_default};
use super::protect::Protect;
use super::share::Share;

settings! {
    /// The protection scheme that the faults are run against.
    ProtectSettings []
    "Protection" {
        /// none, parity, inline-parity, secded, secded:32, tmr, tmr:BITS, clip or range-check. a+b applies both. Or a
        /// plan.toml with lines of "GLOB" = "SCHEME"; or, in run, auto for the cheapest plan that passes the gates. In
        /// run and sweep, a,b runs each on the same faults, into subfolders of --out, and compares them
        protect: Vec<Protect> = protections("SCHEME"),
        /// Protect only the tensors whose names match
        protect_tensors: Vec<String> = list("GLOB", str::parse).requires("protect"),
        /// Take the bounds of clip and range-check from all the inputs in this file or folder [default: the chosen
        /// inputs]
        calibrate: Option<PathBuf> = optional_path("DATA").requires("protect"),
        /// Move each bound of clip and range-check outward by this share of the distance between the two bounds
        clip_margin: Share = with_default("SHARE", "10%", str::parse).requires("protect"),
    }
}
