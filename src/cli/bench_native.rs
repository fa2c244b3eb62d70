//! The native engine's part of `bitstorm bench`.

use std::sync::Arc;

use serde::Serialize;

use super::signals;
use crate::engine::choice::DeviceInfo;
use crate::engine::native::{self, KernelRate, NetworkEngine};
use crate::engine::samples::workload;
use crate::error::{Error, Result};
use crate::report::format::count;
use crate::report::terminal::table;

#[derive(Serialize)]
pub struct NativeRates {
    device: DeviceInfo,
    threads: usize,
    peak_multiply_adds_per_second: f64,
    kernels: Vec<KernelRate>,
    by_tensor: Vec<TensorRate>,
}

#[derive(Serialize)]
struct TensorRate {
    tensor: String,
    faults_per_second: f64,
}

impl NativeRates {
    pub fn measure(threads: Option<usize>) -> Result<Self> {
        let (pool, network) = (native::thread_pool(threads)?, Arc::new(workload::papers_lenet()));
        let (sites, mut by_tensor) = (workload::sites(&network), Vec::new());
        let mut engine = NetworkEngine::new(pool.clone(), network, Arc::new(workload::inputs()), workload::RULE, &())?;
        for site in sites {
            if signals::stop_requested() {
                return Err(Error::Interrupted);
            }
            let faults_per_second = workload::faults_per_second(&mut engine, &site, workload::CAMPAIGN_TIME)?;
            by_tensor.push(TensorRate { tensor: site.name, faults_per_second });
        }
        Ok(Self {
            device: DeviceInfo::native(),
            threads: pool.current_num_threads(),
            peak_multiply_adds_per_second: native::arithmetic_peak(&pool),
            kernels: native::kernel_rates(&pool),
            by_tensor,
        })
    }

    pub fn describe(&self) -> String {
        let Self { device, threads, peak_multiply_adds_per_second: peak, .. } = self;
        let beside_peak = |rate: f64| match rate > 0.0 {
            true => [format!("{:.1}", rate / 1e9), format!("{:.0}%", 100.0 * rate / peak)],
            false => Default::default(),
        };
        let kernels = self.kernels.iter().map(|it| {
            let rates =
                [it.multiply_adds_per_second, it.sgemm_multiply_adds_per_second.unwrap_or(0.0)].map(beside_peak);
            [[it.kernel.clone(), format!("{:.3}", it.elements_per_second / 1e9)], rates[0].clone(), rates[1].clone()]
                .concat()
        });
        let header = ["kernel", "G elements/s", "G multiply-adds/s", "of peak", "matrixmultiply's sgemm", "of peak"];
        let tensors = self.by_tensor.iter().map(|it| vec![it.tensor.clone(), count(it.faults_per_second as u64)]);
        format!(
            "{device}, threads: {threads}\nArithmetic alone: {:.1} G multiply-adds/s\n\n{}\nStuck-at faults on 37 inputs:\n{}\n",
            peak / 1e9,
            table(&header, 1, kernels),
            table(&["faults in", "faults/s"], 1, tensors),
        )
    }
}
