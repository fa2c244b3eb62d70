//! How the model is protected.

use std::path::PathBuf;

use super::field::{list, optional_path, with_default};
use super::share::Share;
use crate::protect::Scheme;

settings! {
    /// The protection scheme that the faults are run against.
    ProtectSettings []
    "Protection" {
        /// none, parity, secded, secded:32, tmr, tmr:BITS, clip or range-check. a+b applies both. In run and sweep, a,b
        /// runs each on the same faults, into subfolders of --out, and compares them
        protect: Vec<Scheme> = list("SCHEME", str::parse),
        /// Protect only the tensors whose names match
        protect_tensors: Vec<String> = list("GLOB", str::parse).requires("protect"),
        /// Take the bounds of clip and range-check from all the inputs in this file or folder [default: the chosen
        /// inputs]
        calibrate: Option<PathBuf> = optional_path("DATA").requires("protect"),
        /// Move each bound of clip and range-check outward by this share of the distance between the two bounds
        clip_margin: Share = with_default("SHARE", "10%", str::parse).requires("protect"),
    }
}
