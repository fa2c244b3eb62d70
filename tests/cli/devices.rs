//! `bitstorm devices` and `bitstorm bench`.

use crate::support::{Run, bitstorm, on_digits};

#[test]
fn devices_lists_an_adapter_that_passed_its_self_test() {
    let first = &bitstorm(["devices"]).json()["devices"][0];
    assert!(first["refused"].is_null() && first["binding_bytes"].as_u64().unwrap() >= 128 << 20, "{first}");
    let table = bitstorm(["devices"]).exits(0).out;
    assert!(table.contains(first["name"].as_str().unwrap()) && table.contains("passed"), "{table}");
}

#[test]
fn without_an_adapter_only_auto_falls_back() {
    let blind = |mut command: std::process::Command| {
        command.env("WGPU_BACKEND", "noop");
        command
    };
    assert!(blind(bitstorm(["devices"])).exits(0).out.contains("There is no adapter"));
    blind(bitstorm(["bench"])).is_refused(1, &["no adapter"]);
    blind(on_digits("predict", "--limit 1 --device software")).is_refused(1, &["no adapter"]);
    assert!(blind(on_digits("predict", "--limit 1")).exits(0).err.contains("reference engine"));
}

#[test]
fn bench_rates_each_kernel_of_each_tensor() {
    let device = &bitstorm(["bench", "--device", "0", "--kernels", "software"]).json()["devices"][0];
    assert!(device["peak_multiply_adds_per_second"].as_f64().unwrap() > 0.0);
    let tensors = device["profiles"][0]["by_tensor"].as_array().unwrap();
    assert_eq!(tensors.len(), 4);
    for tensor in tensors {
        let shares = tensor["steps"].as_array().unwrap().iter().map(|step| step["share_of_batch"].as_f64().unwrap());
        assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9 && tensor["faults_per_second"].as_f64().unwrap() > 0.0);
    }
    bitstorm(["bench", "--kernels", "fast"]).is_refused(2, &["hardware, software, textures"]);
}

#[test]
fn bench_check_passes_with_no_files_and_names_the_driver() {
    let checked = bitstorm(["bench", "--check", "--device", "0", "--kernels", "software"]).exits(0).out;
    let driver = bitstorm(["devices"]).json()["devices"][0]["driver"].as_str().unwrap().to_owned();
    assert!(checked.contains(&driver) && checked.contains("Every engine agrees"), "{checked}");
}
