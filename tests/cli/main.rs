//! Tests of the command line. They run the real binary, and are one crate so that it is linked once.

mod bad_input;
mod baseline;
mod campaign_file;
// The programs are assembled with Linux's binutils.
#[cfg(target_os = "linux")]
mod code;
mod commands;
mod corrupt;
mod devices;
mod exports;
mod forests;
mod format_1;
mod gates;
mod headlines;
mod interrupted;
mod judges;
mod language;
mod layer_names;
mod limits;
mod manual;
mod map;
mod misread;
mod names;
mod networks;
mod observe;
mod other_inputs;
mod precision;
mod protect;
mod report;
#[cfg(unix)]
mod resume;
mod run;
mod screen;
mod shards;
mod support;
mod sweep;
mod systolic;
mod tasks;
mod tflite;
